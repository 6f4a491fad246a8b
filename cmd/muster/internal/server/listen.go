package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/pkg/errors"
	"golang.org/x/net/netutil"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/service"
	"github.com/musterfleet/muster/service/dashboard"
)

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second // also for a body that no handler reads, and that net/http waits to discard
	replyTimeout   = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
	drainTimeout   = 5 * time.Second
)

// endpoint is an open port that nothing answers on yet.
type endpoint struct {
	listener net.Listener
	record   store.Server
}

func (s *Server) listen(opts Options, flag string) (*endpoint, error) {
	if (opts.TLSCert == "") != (opts.TLSKey == "") {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	if parsed, err := url.Parse(opts.URL); opts.URL != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, badOption(errors.Errorf("--url %q is not an address such as https://muster.example.com:7420", opts.URL))
	}
	listener, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return nil, errors.Wrapf(err, "opening the port (%s chooses another)", flag)
	}
	s.onStop(func(context.Context) error {
		_ = listener.Close() // closed already, if it was ever served
		return nil
	})
	connections, err := maxConnections()
	if err != nil {
		return nil, err
	}
	e, scheme := &endpoint{listener: netutil.LimitListener(listener, connections), record: store.Server{ID: rand.Text()}}, "http://"
	if opts.TLSCert != "" {
		if err := e.secure(opts.TLSCert, opts.TLSKey); err != nil {
			return nil, err
		}
		scheme = "https://"
	}
	s.url = scheme + localAddress(opts.Listen, listener.Addr())
	e.record.URL = cmp.Or(strings.TrimRight(opts.URL, "/"), s.url)
	return e, nil
}

// localAddress keeps the name that was asked for, which may be the one in the certificate.
func localAddress(asked string, bound net.Addr) string {
	host, _, _ := net.SplitHostPort(asked)
	_, port, _ := net.SplitHostPort(bound.String())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

func (e *endpoint) secure(certFile, keyFile string) error {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return badOption(errors.Wrap(err, "reading --tls-cert and --tls-key"))
	}
	// Not the file itself, which may hold the key too.
	for _, der := range certificate.Certificate {
		e.record.CA += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	e.listener = tls.NewListener(e.listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
	return nil
}

func (s *Server) serve(ctx context.Context, dir dataDir, e *endpoint, opts Options) error {
	if err := dir.write("url", s.url); err != nil {
		return err
	}
	e.record.PluginDir = string(s.plugins)
	if err := s.warnOfNewAddress(ctx, e.record.URL); err != nil {
		return err
	}
	boot := service.BootOptions{Dir: cmp.Or(opts.BootDir, dir.path("boot")), URL: opts.URL, CA: e.record.CA}
	agents := service.Agents(boot.Dir)
	e.record.AgentSHA256 = agents.Checksums()
	if err := s.backend.Fleet.Heartbeats.Flush(ctx, &e.record); err != nil {
		return err
	}
	s.answer(ctx, e, dashboard.New(service.WithBoot(service.New(s.backend, agents), s.backend.Boot, boot), s.backend.Dashboard(), opts.URL))
	// This stops before the API does, so the span of service never outlasts the service.
	s.run(ctx, func(ctx context.Context) { s.backend.Fleet.Heartbeats.Run(ctx, e.record) })
	return nil
}

// answer serves requests until Stop.
func (s *Server) answer(ctx context.Context, e *endpoint, handler http.Handler) {
	requests, release := context.WithCancel(context.WithoutCancel(ctx))
	api := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: replyTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(connectionLog{}, "", 0),
	}
	go func() {
		if err := api.Serve(e.listener); !errors.Is(err, http.ErrServerClosed) {
			s.fail(errors.Wrap(err, "serving the API"))
		}
	}()
	// Long polls are let go once no new request can come, or agents would only ask again.
	api.RegisterOnShutdown(release)
	s.onStop(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, drainTimeout)
		defer cancel()
		if api.Shutdown(ctx) != nil {
			return errors.Wrap(api.Close(), "closing the API's connections")
		}
		return nil
	})
}

// connectionLog takes net/http's lines. Failed handshakes are the clients' trouble, and anything else is ours.
type connectionLog struct{}

func (connectionLog) Write(line []byte) (int, error) {
	entry := message.Fields{"message": strings.TrimSpace(string(line))}
	if strings.Contains(string(line), "TLS handshake error") {
		grip.Debug(context.Background(), entry)
	} else {
		grip.Warning(context.Background(), entry)
	}
	return len(line), nil
}
