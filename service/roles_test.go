package service

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/internal/netboot"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/service/auth"
)

// bootingMachine has been given a task, and so has all three of network boot's secrets.
type bootingMachine struct {
	model.RegisteredHost
	ticket string
}

// bootMachine also gives the site a token for the attempt role.
func (s *site) bootMachine() bootingMachine {
	ctx := s.t.Context()
	for _, name := range []string{"vmlinuz", "muster-linux-" + runtime.GOARCH} {
		require.NoError(s.t, os.WriteFile(filepath.Join(s.bootDir, name), []byte(name), 0o600))
	}
	decode[difference](s.admin("PUT /api/v1/config", `{"pools": [{"name": "rack", "provider": "static", "boot": {"kernel": "vmlinuz"}}]}`), http.StatusOK)
	m := bootingMachine{RegisteredHost: decode[model.RegisteredHost](s.admin("POST /api/v1/hosts",
		`{"name": "blade", "mac": "52:54:00:00:00:01", "pools": ["rack"], "capacity": {"cpus": 2, "memory": "4GiB"}}`), http.StatusCreated)}
	ask := func() string {
		return s.send(request("", "GET "+netboot.ScriptPath(netboot.IPXE, m.Host.MAC, m.Secret), "")).Body.String()
	}
	ask()
	s.assign("rack")
	script := ask()
	m.ticket = regexp.MustCompile(`mk_[^/]+`).FindString(script)
	order, err := s.fleet.Boot.RedeemTicket(ctx, m.ticket)
	require.NoError(s.t, err, script)
	s.tokens[auth.RoleAttempt] = order.Task.Credential
	return m
}

// assign submits a task with a secret, and dispatches it.
func (s *site) assign(pool string) protocol.Ref {
	receipt := decode[model.Receipt](s.admin("POST /api/v1/tasks",
		`{"pool": "`+pool+`", "tasks": [{"command": "true", "env": {"KEY": "hunter2"}}]}`), http.StatusCreated)
	_, err := s.fleet.Dispatcher.Round(s.t.Context())
	require.NoError(s.t, err)
	return protocol.Ref{Task: receipt.Tasks[0], Attempt: 1}
}

func encode[T any](t *testing.T, value T) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func TestFirmwareRoutesTakeOnlyTheirOwnSecret(t *testing.T) {
	s := newSite(t)
	m := s.bootMachine()
	other := decode[model.RegisteredHost](s.admin("POST /api/v1/hosts",
		`{"name": "other", "mac": "52:54:00:00:00:02", "pools": ["rack"], "capacity": {"cpus": 2, "memory": "4GiB"}}`), http.StatusCreated)
	secrets := append(slices.Collect(maps.Values(s.tokens)), m.Secret, m.ticket, other.Secret,
		strings.Replace(s.tokens[auth.RoleAttempt], "ma_", "mk_", 1), strings.Replace(m.ticket, m.Host.ID, other.Host.ID, 1))
	for path, own := range map[string]string{
		netboot.ScriptPath(netboot.IPXE, m.Host.MAC, "SECRET"): m.Secret, netboot.ScriptPath(netboot.GRUB, m.Host.MAC, "SECRET"): m.Secret,
		netboot.ArchivePath("SECRET"): m.ticket, netboot.FilePath("SECRET", "vmlinuz"): m.ticket,
	} {
		for _, secret := range secrets {
			// An admin's header makes no difference.
			status := s.admin("HEAD "+strings.Replace(path, "SECRET", strings.ReplaceAll(secret, "/", "%2F"), 1), "").Code
			if secret == own {
				assert.Equal(t, http.StatusOK, status, path)
			} else {
				assert.Contains(t, []int{401, 403}, status, "%s with %.3s", path, secret)
			}
		}
	}
}

func TestAWorkerServesOnlyHealthAndMetrics(t *testing.T) {
	s := newSite(t)
	s.bootMachine()
	s.handler = ForWorker(s.backend)
	s.tokens["stranger"] = ""
	for route, allowed := range access() {
		_, path, _ := strings.Cut(route, " ")
		for role, token := range s.tokens {
			want := http.StatusForbidden
			switch {
			case !slices.Contains([]string{"/healthz", "/readyz", "/metrics", "/openapi.json"}, path):
				want = http.StatusNotFound
			case allowed == "anyone" || slices.Contains(strings.Fields(allowed), string(role)):
				want = http.StatusOK
			case token == "":
				want = http.StatusUnauthorized
			}
			assert.Equal(t, want, s.send(request(token, strings.NewReplacer("{", "", "}", "").Replace(route), "")).Code, "%s as %s", route, role)
		}
	}
}

func TestAHostCannotActOnAnothersTask(t *testing.T) {
	s := newSite(t)
	s.bootMachine()
	poll := func(token string, held ...protocol.Held) answer {
		return s.send(request(token, "POST "+protocol.PollPath, encode(t, protocol.Poll{NoWait: true, BootID: "b", Held: held})))
	}
	owner := s.tokens[model.RoleHost]
	decode[protocol.Orders](poll(owner), http.StatusOK)
	ref := s.assign("lab")
	before := decode[model.Task](s.admin("GET /api/v1/tasks/"+ref.Task, ""), http.StatusOK)
	require.Equal(t, model.TaskAssigned, before.State)

	neighbour := protocol.HostSecretPrefix + rand.Text()
	join := protocol.Join{Secret: neighbour, Name: "neighbour", Pools: []string{"lab"}, Capacity: model.Resources{CPUs: model.Core, Memory: model.GiB}}
	decode[protocol.Joined](s.send(request(s.tokens[model.RoleEnrol], "POST "+protocol.JoinPath, encode(t, join))), http.StatusOK)
	report := func(token string, attempt int) answer {
		return s.send(request(token, "POST "+protocol.ReportPath, encode(t, protocol.Report{SentAt: time.Now(), Attempts: []protocol.Progress{{
			Ref: protocol.Ref{Task: ref.Task, Attempt: attempt}, StartedAt: time.Now(), Output: []byte("forged"),
			Result: &protocol.Result{Outcome: model.OutcomeExited, ExitCode: new(0), EndedAt: time.Now()},
		}}})))
	}
	for attempt := range 3 {
		held := protocol.Held{Ref: protocol.Ref{Task: ref.Task, Attempt: attempt}}
		for _, token := range []string{neighbour, s.tokens[auth.RoleAttempt]} {
			for _, start := range decode[protocol.Orders](poll(token, held), http.StatusOK).Start {
				assert.NotEqual(t, ref.Task, start.Task)
			}
		}
		assert.NotEmpty(t, decode[protocol.Acks](report(neighbour, attempt), http.StatusOK).Attempts[0].Refused)
		report(s.tokens[auth.RoleAttempt], attempt).problem(http.StatusForbidden)
	}
	assert.NotContains(t, poll(neighbour).Body.String(), "hunter2")
	assert.Equal(t, before, decode[model.Task](s.admin("GET /api/v1/tasks/"+ref.Task, ""), http.StatusOK))
	assert.Empty(t, decode[model.Output](s.admin("GET /api/v1/tasks/"+ref.Task+"/output", ""), http.StatusOK).Data)

	assert.Contains(t, poll(owner).Body.String(), "hunter2")
	assert.Empty(t, decode[protocol.Acks](report(owner, 1), http.StatusOK).Attempts[0].Refused)
}
