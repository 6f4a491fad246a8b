package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	processes "github.com/shirou/gopsutil/v3/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
)

// capMemory fails the test if the process's resident memory passes the limit, and then kills it to spare the machine.
func capMemory(t *testing.T, name string, pid int, limit model.Bytes) {
	t.Helper()
	var peak atomic.Int64
	watched, done := &processes.Process{Pid: int32(pid)}, make(chan struct{})
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			if memory, err := watched.MemoryInfo(); err == nil && int64(memory.RSS) > peak.Load() {
				if peak.Store(int64(memory.RSS)); model.Bytes(memory.RSS) > limit {
					_ = watched.Kill()
					return
				}
			}
		}
	}()
	t.Cleanup(func() {
		<-done
		t.Logf("%s held at most %d MiB", name, peak.Load()>>20)
		assert.Positive(t, peak.Load())
		assert.LessOrEqual(t, model.Bytes(peak.Load()), limit, "%s held too much memory", name)
	})
}

// head is the start of a request, to a route such as "POST /signin", whose body has the given length.
func head(route, token string, length int) string {
	kind := "application/json"
	if route == "POST /signin" {
		kind = "application/x-www-form-urlencoded"
	}
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: muster\r\nAuthorization: Bearer %s\r\n%s: %d\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n",
		route, token, protocol.VersionHeader, protocol.Version, kind, length)
}

// dial connects to the fleet's server, and sends the texts in the background. The server may well stop reading.
func (f *fleet) dial(t *testing.T, texts ...[]byte) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(f.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	go func() { _, _ = (*net.Buffers)(&texts).WriteTo(conn) }()
	return conn
}

func (f *fleet) send(t *testing.T, route, token string, body []byte) net.Conn {
	t.Helper()
	return f.dial(t, []byte(head(route, token, len(body))), body)
}

func readReply(t *testing.T, conn net.Conn) (status int, body string) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body) // a refusal may end in a reset
	return response.StatusCode, string(content)
}

// requireClosed reads until the server closes the connection, and returns what it said.
func requireClosed(t *testing.T, conn net.Conn) string {
	t.Helper()
	said, err := io.ReadAll(conn)
	if failure := new(net.OpError); err != nil && assert.ErrorAs(t, err, &failure) {
		require.False(t, failure.Timeout(), "the server kept the connection open")
	}
	return string(said)
}
