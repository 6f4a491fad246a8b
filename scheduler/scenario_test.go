package scheduler_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/scheduler"
	"github.com/musterfleet/muster/scheduler/internal/pooltest"
)

var updateTranscripts = flag.Bool("update", false, "rewrite the scenarios' transcripts")

// TestScenarios plays the files that testdata/scenarios/README.md describes.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("../testdata/scenarios/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			s := &scenario{t: t, fleet: newFleet(), serviceUp: pooltest.Epoch.Add(-24 * time.Hour)}
			for line := range strings.Lines(string(text)) {
				s.play(line)
			}
			if *updateTranscripts {
				require.NoError(t, os.WriteFile(path, []byte(s.out.String()), 0o600))
				return
			}
			require.Equal(t, string(text), s.out.String(), "if the change is meant, run this test with -update")
		})
	}
}

const transcriptMark = "  | "

type scenario struct {
	*fleet
	t         *testing.T
	out       strings.Builder
	serviceUp time.Time
	machines  []scheduler.Machine // those that no host was launched as
	silent    []string
}

// scenarioArgs holds the arguments of every command but pool.
type scenarioArgs struct {
	model.Resources
	N, Priority, Cap  int
	MaxHosts          int `json:"max_hosts"`
	Name, Group, Size string
	For               model.Duration
	Runs              []model.Duration
	Hosts             []string
	Selector          model.Labels
	Paused, Confirmed bool
}

func (s *scenario) play(line string) {
	if strings.HasPrefix(line, transcriptMark) {
		return
	}
	s.out.WriteString(line)
	command, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	if command == "" || command == "#" {
		return
	}
	var fields map[string]any
	require.NoError(s.t, yaml.Unmarshal([]byte("{"+rest+"}"), &fields), line)
	data, err := json.Marshal(fields)
	require.NoError(s.t, err, line)
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.DisallowUnknownFields()
	if command == "pool" {
		type settings model.Pool // without UnmarshalJSON, so that settings left out stay as they are
		require.NoError(s.t, decoder.Decode((*settings)(&s.Pool)), line)
		return
	}
	args := scenarioArgs{N: 1}
	require.NoError(s.t, decoder.Decode(&args), line)
	require.True(s.t, s.change(command, args) || s.mark(command, args) || s.decide(command, args), "unknown command: %s", line)
}

func (s *scenario) change(command string, args scenarioArgs) bool {
	switch command {
	case "idle":
		size := slices.IndexFunc(s.Pool.Sizes, func(size model.Size) bool { return size.Name == args.Size })
		for range args.N {
			s.AddIdle(args.For.Std()).Capacity = s.Pool.Sizes[max(size, 0)].Resources
		}
	case "submit":
		s.Enqueue(args.N, scheduler.Task{Name: args.Name, Shape: record.Shape{Group: args.Group, Priority: args.Priority, Resources: args.Resources, Selector: args.Selector}})
	case "history":
		for _, run := range args.Runs {
			s.RunTimes[args.Name] = append(s.RunTimes[args.Name], run.Std())
		}
	case "group":
		s.Groups[args.Name] = scheduler.Group{MaxHosts: args.MaxHosts, LastSucceeded: true}
	case "wait":
		s.Now = s.Now.Add(args.For.Std())
	case "outage":
		s.Now = s.Now.Add(args.For.Std())
		s.serviceUp = s.Now
	case "boot":
		s.boot()
	case "start":
		s.start()
	case "finish":
		s.finishAll()
	case "terminate":
		s.terminate()
	case "delete":
		s.Deleting = true
	case "leak":
		for range args.N {
			s.machines = append(s.machines, scheduler.Machine{ID: fmt.Sprint("stray", len(s.machines)+1)})
		}
	default:
		return false
	}
	s.recountGroups()
	return true
}

func (s *scenario) mark(command string, args scenarioArgs) bool {
	apply, known := map[string]func(*record.Host){
		"keep":    func(h *record.Host) { h.Kept = true },
		"cordon":  func(h *record.Host) { h.Cordoned = true },
		"drain":   func(h *record.Host) { h.Draining = true },
		"silence": func(h *record.Host) { h.LastSeen, s.silent = s.Now, append(s.silent, h.ID) },
	}[command]
	if known {
		for _, id := range args.Hosts {
			apply(s.host(id))
		}
	}
	return known
}

func (s *scenario) decide(command string, args scenarioArgs) bool {
	switch command {
	case "allocate":
		s.allocate()
	case "drawdown":
		s.showDrawdown(s.drawDown(scheduler.Cap{Hosts: args.Cap}))
	case "reconcile":
		s.reconcile(args)
	default:
		return false
	}
	return true
}

func (s *scenario) allocate() {
	plan := scheduler.Allocate(s.Snapshot)
	s.say("%s", plan.Summary)
	for _, launch := range plan.Launch {
		s.say("launch %d %s: %s", launch.Count, launch.Size.Name, launch.Reason)
	}
	for _, refusal := range plan.Refusals {
		s.say("refuse: %s", refusal)
	}
	s.launch(plan)
	if plan.Drawdown != nil {
		s.say("cap %d: %s", plan.Drawdown.Hosts, plan.Drawdown.Reason)
		s.showDrawdown(s.drawDown(*plan.Drawdown))
	}
	s.showNext(plan.Next)
}

func (s *scenario) showDrawdown(plan scheduler.DrawdownPlan) {
	s.showVerdicts("retire", retiredBy(plan))
	s.showVerdicts("spare", plan.Spared)
}

func (s *scenario) reconcile(args scenarioArgs) {
	in := scheduler.ReconcileInput{
		Now: s.Now, Pool: s.Pool, Hosts: s.Hosts, ServiceUpSince: s.serviceUp, ServiceSeen: s.Now,
		Listed: true, ListedAt: s.Now, Machines: slices.Clone(s.machines), Paused: args.Paused, Confirmed: args.Confirmed,
	}
	for i := range s.Hosts {
		if host := &s.Hosts[i]; host.State == model.HostRunning {
			in.Machines = append(in.Machines, scheduler.Machine{ID: host.MachineID, Host: host.ID})
			if !slices.Contains(s.silent, host.ID) {
				host.LastSeen = s.Now
			}
		}
	}
	plan := scheduler.Reconcile(in)
	s.showVerdicts("lost", plan.Lost)
	s.showVerdicts("failed boot", plan.FailedBoot)
	s.showVerdicts("reap", plan.Reap)
	for _, verdict := range slices.Concat(plan.Lost, plan.FailedBoot, plan.Reap) {
		s.host(verdict.Host).State = model.HostDecommissioned
	}
	for _, machine := range plan.Unrecorded {
		host := s.AddHost(model.Size{})
		host.State, host.MachineID = model.HostOrphan, machine.ID
		s.say("record %s as orphan %s", machine.ID, host.ID)
	}
	if plan.Held != "" {
		s.say("held: %s", plan.Held)
	}
	s.showNext(plan.Next)
}

// showVerdicts puts neighbours with the same reason on one line.
func (s *scenario) showVerdicts(action string, verdicts []scheduler.Verdict) {
	for len(verdicts) > 0 {
		n := 1
		for n < len(verdicts) && verdicts[n].Reason == verdicts[0].Reason {
			n++
		}
		s.say("%s %s: %s", action, strings.Join(hostsNamed(verdicts[:n]), " "), verdicts[0].Reason)
		verdicts = verdicts[n:]
	}
}

func (s *scenario) showNext(next time.Time) {
	if !next.IsZero() {
		s.say("next in %s", model.Duration(next.Sub(s.Now)))
	}
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(&s.out, transcriptMark+format+"\n", args...)
}
