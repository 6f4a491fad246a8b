package mongod

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/x/mongo/driver/wiremessage"
)

// replyDropper is a dialer whose connections close in place of the first reply to each
// command, so that the command takes effect and its sender does not hear of that.
type replyDropper struct{ dropped sync.Map }

func (d *replyDropper) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return droppingConn{conn, d}, err
}

type droppingConn struct {
	net.Conn
	dialer *replyDropper
}

func (c droppingConn) Write(request []byte) (int, error) {
	n, err := c.Conn.Write(request)
	if name := commandName(request); err == nil && name != "" {
		if _, again := c.dialer.dropped.LoadOrStore(name, true); !again {
			_, _ = c.Read(make([]byte, 1))
			_ = c.Close()
		}
	}
	return n, err
}

// commandName is empty for the driver's handshakes and monitoring.
func commandName(request []byte) string {
	_, _, _, opcode, body, _ := wiremessage.ReadHeader(request)
	if opcode != wiremessage.OpMsg {
		return ""
	}
	const flagsAndSectionType = 5
	command := bsoncore.Document(body[flagsAndSectionType:])
	if _, err := command.LookupErr("helloOk"); err == nil {
		return ""
	}
	return command.Index(0).Key()
}

// listening runs a mongod that has not been configured, on a port other than the last.
func listening(t *testing.T, opts Options, last endpoint) (*process, endpoint, string) {
	t.Helper()
	dir := folder(opts.Dir)
	key, err := dir.writeNewKey()
	require.NoError(t, err)
	for {
		at := endpoint{port: randomPort(), password: "secret"}
		if at.port == last.port {
			continue
		}
		p, err := startProcess(t.Context(), opts.Binary, dir, at.port)
		require.NoError(t, err)
		t.Cleanup(p.kill)
		await(t, func() bool { return p.log.showsListening() || !p.running() })
		if p.running() {
			return p, at, key
		}
		require.True(t, isPortTaken(p.failure()), p.failure())
	}
}

func TestEveryStepOfConfiguringSurvivesADroppedConnection(t *testing.T) {
	t.Parallel()
	opts := newOptions(t)
	opts.Dir = t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	var (
		dialer replyDropper
		last   endpoint
	)
	for start := range 2 { // a new folder, then the same one on another port
		p, at, key := listening(t, opts, last)
		require.NoError(t, configure(ctx, at, systemLogin(at, key).SetDialer(&dialer)))
		require.NoError(t, folder(opts.Dir).markInitialised())
		addNote(t, at.uri())
		assert.Equal(t, start+1, countNotes(t, at.uri()))
		assert.ErrorContains(t, configure(ctx, at, systemLogin(at, "wrong")), "Authentication failed", "a refusal is final")
		p.kill()
		last = at
	}
	for _, command := range []string{"saslContinue", "find", "replSetInitiate", "replSetReconfig", "hello", "createUser", "updateUser"} {
		_, dropped := dialer.dropped.Load(command)
		assert.True(t, dropped, command)
	}
}

// failingCreateUser returns options whose mongod answers createUser once with an error.
func failingCreateUser(t *testing.T, code int) Options {
	opts := newOptions(t)
	wrapper := filepath.Join(t.TempDir(), "mongod")
	writeScript(t, wrapper, fmt.Sprintf(`exec '%s' "$@" --setParameter enableTestCommands=1 --setParameter `+
		`'failpoint.failCommand={"mode":{"times":1},"data":{"failCommands":["createUser"],"errorCode":%d,"failInternalCommands":true}}'`, opts.Binary, code))
	opts.Binary = wrapper
	return opts
}

func TestStartRepeatsWhatAnElectionInterrupts(t *testing.T) {
	t.Parallel()
	addNote(t, start(t, failingCreateUser(t, codeInterruptedDueToReplStateChange)).URI())
}

func TestStartReportsOtherErrorsAtOnce(t *testing.T) {
	t.Parallel()
	const codeUnauthorized = 13
	_, err := Start(t.Context(), failingCreateUser(t, codeUnauthorized))
	assert.ErrorContains(t, err, "setting up MongoDB's user: (Unauthorized)")
}
