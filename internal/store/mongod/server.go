package mongod

import (
	"context"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
)

const (
	// startTimeout leaves room to replay a long journal on a slow disk.
	startTimeout = 5 * time.Minute
	portAttempts = 10
	// exitNoticeDelay is how long a failed start waits for mongod to exit, since its log then explains the failure
	// better.
	exitNoticeDelay = time.Second
)

// Options says which mongod to run, and where.
type Options struct {
	// Dir holds the server's files. It is created if need be, and made private.
	Dir string
	// Binary is the mongod to run, usually from [Find].
	Binary string
}

// Server is a running, supervised MongoDB.
type Server struct {
	binary   string
	dir      folder
	owner    *flock.Flock
	key      string
	endpoint endpoint

	endSupervision context.CancelFunc
	// lastProcess receives the supervisor's process when supervision ends.
	lastProcess chan *process
	stopOnce    sync.Once
	stopErr     error
}

// Start runs MongoDB and returns once it accepts writes. If it fails, or ctx
// ends first, it leaves no process. After it returns, ctx no longer matters:
// the server is restarted whenever it dies, until Stop.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Dir == "" {
		return nil, errors.New("MongoDB needs a folder for its data, and none was given")
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, errors.Wrap(err, "resolving MongoDB's folder")
	}
	binary, err := exec.LookPath(opts.Binary)
	if err != nil {
		return nil, errors.Wrapf(err, "cannot run mongod; set %s to the path of one", binaryVariable)
	}
	s := &Server{binary: binary, dir: folder(dir), lastProcess: make(chan *process, 1)}
	if s.owner, err = s.dir.lock(); err != nil {
		return nil, err
	}
	first, err := s.boot(ctx)
	if err != nil {
		_ = s.owner.Unlock()
		return nil, errors.Wrap(err, "starting MongoDB")
	}
	ctx, s.endSupervision = context.WithCancel(context.WithoutCancel(ctx))
	go func() { s.lastProcess <- s.supervise(ctx, first) }()
	return s, nil
}

// URI returns the connection string, which names no database. It contains the
// password, so keep it out of logs and process arguments.
func (s *Server) URI() string { return s.endpoint.uri() }

// Stop shuts MongoDB down and frees its folder. If ctx ends first, mongod is
// killed and Stop says so; acknowledged writes are safe either way. Further
// calls return the first one's result.
func (s *Server) Stop(ctx context.Context) error {
	s.stopOnce.Do(func() {
		s.endSupervision()
		if last := <-s.lastProcess; last.running() {
			s.stopErr = last.stop(ctx)
		}
		if err := s.owner.Unlock(); s.stopErr == nil {
			s.stopErr = errors.Wrap(err, "unlocking MongoDB's folder")
		}
	})
	return s.stopErr
}

// boot launches mongod for the first time. Unlike a restart, it moves to another port if its own is taken.
func (s *Server) boot(ctx context.Context) (running *process, err error) {
	if s.key, err = s.dir.writeNewKey(); err != nil {
		return nil, err
	}
	s.endpoint = loadEndpoint(s.dir.uri())
	for range portAttempts {
		if running, err = s.launch(ctx); !isPortTaken(err) {
			break
		}
		if exists(s.dir.uri()) {
			grip.Warning(ctx, message.Fields{
				"message":  "MongoDB's port is taken, so it moves, which may take half a minute; give other processes its new URI",
				"port":     s.endpoint.port,
				"uri_file": s.dir.uri(),
			})
		}
		s.endpoint.port = randomPort()
	}
	return running, err
}

// publish marks the data as initialised, and only then writes the URI for other processes to use.
func (s *Server) publish() error {
	if err := s.dir.markInitialised(); err != nil {
		return err
	}
	return writePrivate(s.dir.uri(), s.URI()+"\n")
}

// launch runs one mongod until it is ready, or ends it.
func (s *Server) launch(ctx context.Context) (*process, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout,
		errors.Errorf("mongod was not ready after %s; its log is %s", startTimeout, s.dir.log()))
	defer cancel()
	p, err := startProcess(ctx, s.binary, s.dir, s.endpoint.port)
	if err != nil {
		return nil, err
	}
	if err = s.awaitReady(ctx, p); err == nil {
		return p, nil
	}
	select {
	case <-p.life.Done():
		err = p.failure()
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(exitNoticeDelay):
	}
	p.kill()
	return nil, err
}

func (s *Server) awaitReady(ctx context.Context, p *process) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()

	// Until our own mongod says that it listens, the port may be someone else's.
	if err := poll(ctx, func() (bool, error) { return p.log.showsListening(), nil }); err != nil {
		return err
	}
	if err := configure(ctx, s.endpoint, systemLogin(s.endpoint, s.key)); err != nil {
		return err
	}
	return s.publish()
}
