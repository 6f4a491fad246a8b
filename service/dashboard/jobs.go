package dashboard

import (
	"strconv"
	"strings"

	"github.com/musterfleet/muster/internal/fleet"
	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/model"
)

type triggerForm struct {
	Proof string
	Jobs  []model.JobType
	Pools []string
}

func newTriggerForm(v *visit, pools ...string) triggerForm {
	return triggerForm{Proof: v.Proof(), Jobs: spec.JobTypes(), Pools: pools}
}

type jobsPage struct {
	List    listing[model.Job]
	Trigger triggerForm
}

func (d *dashboard) jobList(v *visit) error {
	pools := d.poolField(v)
	l, err := list(v, v.filter(true), d.Jobs.Jobs, pools, among("type", spec.JobTypes()), among("state", spec.JobStates()))
	if err != nil {
		return err
	}
	return d.show(v, "jobs", "Jobs", jobsPage{List: l, Trigger: newTriggerForm(v, pools.Choices...)})
}

type jobPage struct {
	Job model.Job
	Cap string // of a dry run, for the real one
}

func (d *dashboard) job(v *visit) error {
	job, err := d.Jobs.Job(v.ctx, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	return d.show(v, "job", "Job "+string(job.Type), jobPage{Job: job})
}

// trigger makes a dry run, unless the form is the one that a dry run's page holds.
func (d *dashboard) trigger(v *visit) error {
	form := v.r.PostForm
	kind, pool, limit := model.JobType(form.Get("job")), form.Get("pool"), strings.TrimSpace(form.Get("cap"))
	trigger := model.Trigger{DryRun: form.Get("run") == ""}
	if limit != "" {
		hosts, err := strconv.Atoi(limit)
		if err != nil || hosts < 0 {
			return fleet.Refuse(fleet.Invalid, "the cap %q is not a number of hosts", limit)
		}
		trigger.Cap = &hosts
	}
	if d.Jobs.FleetWide(kind) {
		pool = ""
	}
	job, err := d.Jobs.Trigger(v.ctx, v.Caller.Name(), kind, pool, trigger)
	switch {
	case err != nil:
		return err
	case trigger.DryRun:
		return d.show(v, "job", "Dry run of "+string(kind), jobPage{Job: job, Cap: limit})
	}
	return v.goTo("/jobs/" + job.ID)
}
