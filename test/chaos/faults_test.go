//go:build chaos

package chaos

import (
	stderrors "errors"
	"slices"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// seize takes the process that the fault picks, or the other if that one alone is free.
func (r *trial) seize(f *fault) *process {
	pair := r.servers
	if f.target == oneWorker {
		pair = r.workers
	}
	for i := f.pick; ; i++ {
		if p := pair[i%len(pair)]; p.faulted.TryLock() {
			f.victim = p.name
			return p
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *trial) kill(f *fault) error {
	p := r.seize(f)
	defer p.faulted.Unlock()
	r.ambush(p, p.kill)
	f.last()
	return p.start()
}

func (r *trial) pause(f *fault) error {
	p := r.seize(f)
	defer p.faulted.Unlock()
	r.ambush(p, func() { p.signal(syscall.SIGSTOP) })
	f.last()
	p.signal(syscall.SIGCONT)
	return nil
}

// takeAway kills every server and worker, or freezes them all.
func (r *trial) takeAway(f *fault) (err error) {
	all, freeze := slices.Concat(r.workers, r.servers), f.pick%2 == 0
	for _, p := range all {
		p.faulted.Lock()
		defer p.faulted.Unlock()
	}
	for _, p := range all {
		if freeze {
			f.victim = "frozen"
			p.signal(syscall.SIGSTOP)
		} else {
			f.victim = "killed"
			p.kill()
		}
	}
	f.last()
	for _, p := range all {
		if freeze {
			p.signal(syscall.SIGCONT)
		} else {
			err = stderrors.Join(err, p.start())
		}
	}
	return err
}

func (r *trial) stepDown(f *fault) error {
	r.election.Lock()
	defer r.election.Unlock()
	primary, err := r.database.primary()
	if err != nil {
		return err
	}
	f.victim, f.began = primary.name, time.Now()
	return r.database.stepDown()
}

func (r *trial) killPrimary(f *fault) error {
	r.election.Lock()
	defer r.election.Unlock()
	primary, err := r.database.primary()
	if err != nil {
		return err
	}
	f.victim = primary.name
	primary.kill()
	f.last()
	return primary.start()
}

// onMachine does harm to a machine that no other fault has, a busy one if there is any, and records it.
func (r *trial) onMachine(f *fault, forGood bool, do func(*machine) error) error {
	var victim *machine
	err := until("there is a machine to harm", func() error {
		machines := r.provider.running()
		for _, anyWillDo := range []bool{false, true} {
			for i := range machines {
				if victim = machines[(f.pick+i)%len(machines)]; (anyWillDo || victim.busy()) && victim.agent.faulted.TryLock() {
					return nil
				}
			}
		}
		// The last tasks may have ended, and nothing else would bring one up.
		return stderrors.Join(errors.New("none is free"), r.load.keepBusy())
	})
	if err != nil {
		return err
	}
	defer victim.agent.faulted.Unlock()
	f.victim, f.began = victim.host, time.Now()
	h := harm{host: victim.host, from: f.began}
	if err = do(victim); !forGood {
		h.to = time.Now()
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.harms = append(r.harms, h)
	return err
}

func (r *trial) killAgent(f *fault) error {
	return r.onMachine(f, false, func(m *machine) error {
		m.agent.kill()
		f.last()
		return m.startAgent()
	})
}

func (r *trial) cutOff(f *fault) error {
	return r.onMachine(f, false, func(m *machine) error {
		m.link.cut.Lock()
		defer m.link.cut.Unlock()
		f.last()
		return nil
	})
}

func (r *trial) reclaim(f *fault) error {
	return r.onMachine(f, true, func(m *machine) error {
		r.provider.reclaim(m)
		return nil
	})
}

func (r *trial) throttle(f *fault) error {
	r.provider.cast(&r.provider.throttled, "launch", f.length)
	return nil
}

func (r *trial) loseReplies(f *fault) error {
	r.provider.cast(&r.provider.mute, "launch", f.length)
	return nil
}

func (r *trial) listLate(f *fault) error {
	r.provider.cast(&r.provider.lagging, "list", f.length)
	return nil
}

// last lets a fault that has just struck run for its length.
func (f *fault) last() {
	f.began = time.Now()
	time.Sleep(f.length)
}
