package fleet

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/mongotest"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

var admin = Caller{User: "root", Role: model.RoleAdmin}

// must returns a call's result. An error panics, which fails the test with the caller's line.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// errOf drops a call's result.
func errOf[T any](_ T, err error) error { return err }

// process is one server's view of a test's database, which has the cloud pool "linux" and the static pool "lab".
type process struct {
	*Fleet
	t   *testing.T
	ctx context.Context
	uri string
}

func start(t *testing.T) *process {
	t.Parallel()
	p := connect(t, mongotest.URI(t))
	must(p.Apply(p.ctx, "root", &model.Config{Pools: []model.Pool{linux(), model.NewPool("lab", model.ProviderStatic)}}, false))
	return p
}

// linux has up to ten hosts of one slot, which may be retired as soon as they are idle.
func linux() model.Pool {
	pool := model.NewPool("linux", model.ProviderLocal)
	pool.Sizes, pool.MinIdle = []model.Size{{Name: "small", Resources: slots(1)}}, 0
	return pool
}

func slots(n int) model.Resources {
	return model.Resources{CPUs: model.CPU(n) * model.Core, Memory: model.Bytes(n) * 256 * model.MiB}
}

func connect(t *testing.T, uri string) *process {
	s := must(store.Open(t.Context(), uri))
	t.Cleanup(func() { assert.NoError(t, s.Close(context.Background())) })
	s.Subscribe(func(notice store.Notice) {
		for _, event := range notice.Events {
			assert.Contains(t, spec.EventTypes(), event.Type, "the API would refuse to list this type")
		}
	})
	return &process{Fleet: New(s), t: t, ctx: t.Context(), uri: uri}
}

// another is a further process, with its own connection.
func (p *process) another() *process { return connect(p.t, p.uri) }

func together(actions ...func()) {
	var all sync.WaitGroup
	for _, action := range actions {
		all.Go(action)
	}
	all.Wait()
}

func (p *process) refused(kind Kind, err error) {
	p.t.Helper()
	var refusal *Refusal
	require.ErrorAs(p.t, err, &refusal)
	assert.Equal(p.t, kind, refusal.Kind, refusal.Message)
}

// batch makes a submission, and gives each task a command.
func batch(pool string, tasks ...model.TaskSpec) *model.Submission {
	for i := range tasks {
		tasks[i].Command = model.Command{"true"}
	}
	return &model.Submission{Pool: pool, Tasks: tasks}
}

func (p *process) submit(pool string, tasks ...model.TaskSpec) []string {
	return must(p.Submit(p.ctx, admin, batch(pool, tasks...))).Tasks
}

func (p *process) submitOne(pool string) string { return p.submit(pool, model.TaskSpec{})[0] }

func (p *process) submitGroup(pool string, maxHosts, members, retries int) []string {
	sub := batch(pool, make([]model.TaskSpec, members)...)
	sub.Groups = []model.GroupSpec{{Name: "suite", MaxHosts: maxHosts, Teardown: model.Command{"clean"}}}
	for i := range sub.Tasks {
		sub.Tasks[i].Group, sub.Tasks[i].Retries = "suite", &retries
	}
	return must(p.Submit(p.ctx, admin, sub)).Tasks
}

func (p *process) task(id string) record.Task { return must(p.Task(p.ctx, id)) }
func (p *process) host(id string) record.Host { return must(p.Host(p.ctx, id)) }
func (p *process) dispatch() int              { return must(p.Dispatch(p.ctx)) }
func (p *process) snapshot() *Snapshot        { return must(p.Snapshot(p.ctx, "linux")) }

func (p *process) events(subject, eventType string) []model.Event {
	return must(p.store.ListEvents(p.ctx, model.Filter{Subject: subject, Type: eventType, Limit: 1000})).Items
}

func (p *process) expect(state model.TaskState, tasks ...string) {
	p.t.Helper()
	for _, id := range tasks {
		task := p.task(id)
		require.Equal(p.t, state, task.State, task.Reason)
	}
}

func (p *process) order(s *Snapshot, count int) (intents []record.Host) {
	for _, done := range must(p.Order(p.ctx, s, []scheduler.Launch{{Size: s.Pool.Sizes[0], Count: count, Reason: "wanted"}})).Done {
		intents = append(intents, p.host(done.Subject))
	}
	return intents
}

// planDrawdown plans now, and returns the step that applies the plan.
func (p *process) planDrawdown(limit int) func() Applied {
	s := p.snapshot()
	plan := scheduler.Drawdown(s.Snapshot, scheduler.Cap{Hosts: limit})
	return func() Applied { return must(p.Retire(p.ctx, s, plan, limit)) }
}

func (p *process) reconcile(pool string, plan scheduler.ReconcilePlan) Applied {
	return must(p.Reconcile(p.ctx, must(p.Settings(p.ctx)).Pool(pool), plan))
}

func (p *process) verdict(id string) []scheduler.Verdict {
	return []scheduler.Verdict{{Host: id, Revision: p.host(id).Revision, Reason: "silent"}}
}

// agent speaks the protocol for one host.
type agent struct {
	*process
	id, boot string
}

func hostSecret() string { return protocol.HostSecretPrefix + rand.Text() }

func (p *process) launchCaller(id string) Caller {
	return must(p.Authenticate(p.ctx, must(p.Settings(p.ctx)).LaunchCredential("linux", id)))
}

func (p *process) join(caller Caller, join protocol.Join) *agent {
	join.Secret = hostSecret()
	return &agent{process: p, id: must(p.Join(p.ctx, caller, join)), boot: "first"}
}

// launch brings up idle hosts in linux.
func (p *process) launch(count int) (agents []*agent) {
	for _, h := range p.order(p.snapshot(), count) {
		must(p.RecordLaunches(p.ctx, []record.Host{h}, []cloud.Launched{{MachineID: "m-" + h.ID}}))
		agents = append(agents, p.join(p.launchCaller(h.ID), protocol.Join{}))
	}
	return agents
}

// enrol adds a machine to lab.
func (p *process) enrol(name string, size int) *agent {
	a := p.join(admin, protocol.Join{Name: name, Pools: []string{"lab"}, Capacity: slots(size)})
	a.poll()
	return a
}

func ref(task string, attempt int) protocol.Ref { return protocol.Ref{Task: task, Attempt: attempt} }

func (a *agent) poll(held ...protocol.Ref) protocol.Orders {
	poll := protocol.Poll{Prompt: true, BootID: a.boot}
	for _, r := range held {
		poll.Held = append(poll.Held, protocol.Held{Ref: r, Resources: slots(1)})
	}
	return must(a.Poll(a.ctx, a.id, poll))
}

func (a *agent) report(progress protocol.Progress) protocol.Ack {
	progress.StartedAt = time.Now()
	return must(a.Report(a.ctx, a.id, protocol.Report{SentAt: time.Now(), Attempts: []protocol.Progress{progress}})).Attempts[0]
}

func (a *agent) exit(r protocol.Ref, code int) protocol.Ack {
	return a.report(protocol.Progress{Ref: r, Result: &protocol.Result{Outcome: model.OutcomeExited, ExitCode: &code, EndedAt: time.Now()}})
}

// take dispatches, and returns the one attempt that the host is given.
func (a *agent) take() protocol.Ref {
	a.t.Helper()
	a.dispatch()
	starts := a.poll().Start
	require.Len(a.t, starts, 1)
	return starts[0].Ref
}

// lose has reconcile give up on the host.
func (a *agent) lose() Applied {
	return a.reconcile(a.host(a.id).Pool, scheduler.ReconcilePlan{Lost: a.verdict(a.id)})
}

// place assigns a task as a plan would, however stale.
func (p *process) place(task, host string) {
	must(p.Assign(p.ctx, []scheduler.Placement{{Task: task, Host: host, Reason: "planned"}}))
}
