// Runner stands in for GitHub's runner: it takes one job from githubtest's server, and exits. It does without
// net/http, since a test starts it a thousand times.
package main

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	config, err := base64.StdEncoding.DecodeString(os.Getenv("ACTIONS_RUNNER_INPUT_JITCONFIG"))
	fields := strings.Split(string(config), "\n")
	if err != nil || len(fields) != 3 {
		return errors.New("ACTIONS_RUNNER_INPUT_JITCONFIG holds no configuration")
	}
	secret, address, workFolder := fields[0], fields[1], fields[2]
	server, err := url.Parse(address)
	if err != nil {
		return errors.WithStack(err)
	}
	file, err := filepath.Abs(filepath.Join(workFolder, "checkout"))
	if err != nil {
		return errors.WithStack(err)
	}
	conn, err := net.Dial("tcp", server.Host)
	if err != nil {
		return errors.WithStack(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s?file=%s HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\n\r\n", server.Path, url.QueryEscape(file), server.Host, secret)
	fmt.Println("Listening for jobs")
	return takeJob(conn, file)
}

func takeJob(conn net.Conn, file string) error {
	lines := bufio.NewScanner(conn)
	if !lines.Scan() {
		return errors.New("the server hung up without giving a job")
	}
	fmt.Println("Running job", lines.Text())
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return errors.WithStack(err)
	}
	if err := os.WriteFile(file, lines.Bytes(), 0o600); err != nil {
		return errors.WithStack(err)
	}
	if !lines.Scan() {
		return errors.New("the server hung up during the job")
	}
	fmt.Fprintln(conn, "done")
	lines.Scan() // until the server has recorded the job's end
	return nil
}
