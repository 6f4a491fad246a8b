package mongod

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

const (
	loopback   = "127.0.0.1"
	replicaSet = "muster"
	userName   = "muster"

	// Ports are drawn from below the ephemeral ranges of Linux and macOS, so that
	// no outgoing connection takes ours while mongod is down, and from above
	// MongoDB's usual ones.
	firstPort = 27100
	lastPort  = 29999
)

// endpoint is what a client needs to reach the server.
type endpoint struct {
	port     int
	password string
}

// loadEndpoint returns the last start's port and password, or new ones if the file is missing or damaged. New ones work
// too, because every start sets both in mongod.
func loadEndpoint(path string) endpoint {
	if content, err := os.ReadFile(path); err == nil {
		if saved, ok := parseEndpoint(strings.TrimSpace(string(content))); ok {
			return saved
		}
	}
	return endpoint{port: randomPort(), password: rand.Text()}
}

func parseEndpoint(uri string) (endpoint, bool) {
	parsed, err := url.Parse(uri)
	if err != nil {
		return endpoint{}, false
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	password, _ := parsed.User.Password()
	return endpoint{port: int(port), password: password}, err == nil && port != 0 && password != ""
}

func randomPort() int { return firstPort + mathrand.IntN(lastPort-firstPort+1) }

func (e endpoint) address() string { return net.JoinHostPort(loopback, strconv.Itoa(e.port)) }

// uri names the replica set, so that during a restart drivers wait for the
// primary instead of failing on a node that is still recovering.
func (e endpoint) uri() string {
	uri := url.URL{
		Scheme:   "mongodb",
		User:     url.UserPassword(userName, e.password),
		Host:     e.address(),
		Path:     "/",
		RawQuery: url.Values{"authSource": {"admin"}, "replicaSet": {replicaSet}}.Encode(),
	}
	return uri.String()
}
