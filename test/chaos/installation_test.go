//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/test/program"
)

const (
	poolName         = "chaos"
	maxHosts         = 8
	heartbeatTimeout = 10 * time.Second
	// jobLock is more than the time for which a worker keeps a job without renewing its lock.
	jobLock      = 15 * time.Second
	requestLimit = 4 * time.Second
)

// The timers are short, so that a run sees many hosts come and go. The jobs keep their default intervals.
const settings = `pools:
  - name: %s
    provider: exec
    exec: {plugin: cloud}
    max_hosts: %d
    sizes:
      - {name: small, cpus: 8, memory: 8GiB, price: 0.1}
      - {name: large, cpus: 32, memory: 32GiB, price: 0.39}
    policy: reactive
    heartbeat_timeout: %s
    idle_timeout: 2s
    min_idle: 1s
    boot_timeout: 15s
    orphan_grace: 15s
    capacity_backoff: 5s
    probe_interval: 5s
`

// installation is everything that runs.
type installation struct {
	dir, binary      string
	env              []string
	database         *replicaSet
	servers, workers []*process
	provider         *provider
	// hasty leaves a server that hangs, and so repeats submissions that may have been stored. api waits for a slow one.
	api, hasty *client.Client

	ambushes sync.Map // from a *process to the func(), if any, that its next call to the provider sets off
}

func install(t *testing.T, dir string) *installation {
	in := &installation{dir: dir, binary: filepath.Join(dir, "muster")}
	require.NoError(t, program.Build(t.Context(), program.Muster, in.binary))
	in.database = startReplicaSet(t, dir)
	in.env = []string{"HOME=" + dir, "MUSTER_MONGO_URI=" + in.database.uri}
	plugins, config := in.startProvider(t), filepath.Join(dir, "muster.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, settings, poolName, maxHosts, heartbeatTimeout), 0o600))

	start := func(name string, args ...string) *process {
		p := &process{name: name, log: filepath.Join(dir, name+".log"), env: in.env, revive: true,
			args: append(append([]string{in.binary}, args...), "--plugin-dir", plugins)}
		require.NoError(t, p.start())
		t.Cleanup(p.kill)
		return p
	}
	var urls []string
	for _, name := range []string{"server1", "server2"} {
		address := freeAddress(t)
		urls = append(urls, "http://"+address)
		in.servers = append(in.servers, start(name, "serve", "--config", config, "--listen", address, "--data-dir", filepath.Join(dir, name)))
		require.NoError(t, until(name+" is ready", func() error { return ready("http://" + address) }))
	}
	in.workers = []*process{start("worker1", "worker"), start("worker2", "worker")}

	token, err := os.ReadFile(filepath.Join(dir, "server1", "admin-token"))
	require.NoError(t, err)
	in.api, err = client.New(strings.Join(urls, ","), string(token), client.WithRetryTime(patience))
	require.NoError(t, err)
	in.hasty, err = client.New(strings.Join(urls, ","), string(token), client.WithRetryTime(2*requestLimit), client.WithHTTPClient(&http.Client{Timeout: requestLimit}))
	require.NoError(t, err)
	return in
}

func ready(url string) error {
	response, err := (&http.Client{Timeout: requestLimit}).Get(url + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}

// startProvider returns the folder of plug-ins.
func (in *installation) startProvider(t *testing.T) string {
	in.provider = &provider{binary: in.binary, dir: filepath.Join(in.dir, "machines"), onCall: in.springAmbush}
	endpoint := httptest.NewServer(in.provider)
	t.Cleanup(func() {
		endpoint.Close()
		for _, m := range in.provider.running() {
			m.powerOff()
		}
	})
	self, err := os.Executable()
	require.NoError(t, err)
	plugins := filepath.Join(in.dir, "plugins")
	require.NoError(t, os.Mkdir(plugins, 0o700))
	script := fmt.Appendf(nil, "#!/bin/sh\n%s=%s exec %q\n", providerVariable, endpoint.URL, self)
	require.NoError(t, os.WriteFile(filepath.Join(plugins, "cloud"), script, 0o700))
	return plugins
}

// ambush strikes a process when the provider has acted for it and not yet replied, so that it holds a job's lock and
// has stored nothing. One that makes no call in time is struck wherever it is.
func (in *installation) ambush(p *process, strike func()) {
	struck := make(chan struct{})
	once := sync.OnceFunc(func() { strike(); close(struck) })
	in.ambushes.Store(p, once)
	defer in.ambushes.Delete(p)
	select {
	case <-struck:
	case <-time.After(2 * time.Second):
		once()
	}
}

func (in *installation) springAmbush(pid int) {
	for p, strike := range in.ambushes.Range {
		if p.(*process).has(pid) {
			strike.(func())()
		}
	}
}
