package plugin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/protocol"
	"github.com/musterfleet/muster/internal/record"
	"github.com/musterfleet/muster/model"
)

const (
	resourceVersion = 1
	resourceTimeout = 5 * time.Second
	maxTaskParams   = 16 << 10
)

var (
	paramKey    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_/-]{0,62}$`)
	envVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=[^\x00]*$`)
)

// Wherever a request counts devices, it counts those of the kind that has the plug-in's name.
type (
	resourceRequest struct {
		Version int            `json:"version"`
		Kind    string         `json:"kind"`
		Host    resourceHost   `json:"host"`
		Tasks   []resourceTask `json:"tasks"`
	}
	resourceHost struct {
		ID      string         `json:"id"`
		Name    string         `json:"name,omitempty"`
		Labels  model.Labels   `json:"labels,omitempty"`
		Devices int            `json:"devices"`
		Zones   []resourceZone `json:"zones"`
	}
	resourceZone struct {
		ID      int `json:"id"`
		Devices int `json:"devices"`
	}
	resourceTask struct {
		ID       string          `json:"id"`
		Attempt  int             `json:"attempt"`
		Section  json.RawMessage `json:"section"`
		Devices  int             `json:"devices"`
		Zones    []resourceZone  `json:"zones"`
		Previous model.Params    `json:"previous"`
	}
	resourceReply struct {
		Version int                     `json:"version"`
		Tasks   map[string]model.Params `json:"tasks"`
		Errors  map[string]string       `json:"errors"`
	}
)

// Resources runs a resource plug-in for the assignments that have a section of its name. If the plug-in fails, each of
// them gets that error.
func (f Folder) Resources(ctx context.Context, name string, host *record.Host, work []record.Assignment) record.PluginRun {
	ctx, cancel := context.WithTimeout(ctx, resourceTimeout)
	defer cancel()
	request := newResourceRequest(name, host, work)
	reply, err := Call[resourceRequest, resourceReply](ctx, f, name, request)
	return readResourceReply(request, reply, err)
}

func newResourceRequest(name string, host *record.Host, work []record.Assignment) resourceRequest {
	request := resourceRequest{Version: resourceVersion, Kind: "resource", Host: resourceHost{
		ID: host.ID, Name: host.Name, Labels: host.Labels, Devices: host.Capacity.Devices[name], Zones: []resourceZone{},
	}}
	if host.Report != nil {
		for _, zone := range host.Report.Topology.Zones {
			request.Host.Zones = append(request.Host.Zones, resourceZone{ID: zone.ID, Devices: zone.Devices[name]})
		}
	}
	for _, a := range work {
		section, hasSection := a.Runtime.Sections[name]
		if !hasSection {
			continue
		}
		task := resourceTask{ID: a.Task, Attempt: a.Attempt, Section: section, Devices: a.Resources.Devices[name], Zones: []resourceZone{}, Previous: a.Runtime.Results[name]}
		for _, share := range a.Zones {
			task.Zones = append(task.Zones, resourceZone{ID: share.Zone, Devices: share.Devices[name]})
		}
		request.Tasks = append(request.Tasks, task)
	}
	return request
}

func readResourceReply(request resourceRequest, reply resourceReply, failure error) record.PluginRun {
	if failure == nil && reply.Version != resourceVersion {
		failure = errors.Errorf(`its reply has "version": %d, and must have %d`, reply.Version, resourceVersion)
	}
	run := record.PluginRun{Results: map[string]model.Params{}, Errors: map[string]string{}}
	for _, task := range request.Tasks {
		params, err := checkParams(reply.Tasks[task.ID])
		switch why, refused := reply.Errors[task.ID]; {
		case failure != nil:
			run.Errors[task.ID] = failure.Error()
		case refused:
			run.Errors[task.ID] = fmt.Sprintf("%.*s", maxStderr, cmp.Or(why, "it refused the task, and gave no reason"))
		case err != nil:
			run.Errors[task.ID] = err.Error()
		default:
			run.Results[task.ID] = params
		}
	}
	return run
}

// checkParams returns the parameters without spacing, so that equal results are equal bytes.
func checkParams(given model.Params) (model.Params, error) {
	params, size := model.Params{}, 0
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !paramKey.MatchString(key) {
			return nil, errors.Errorf("%.80q is not a parameter's name: use up to 63 letters, digits and _-/", key)
		}
		var compact bytes.Buffer
		if err := json.Compact(&compact, given[key]); err != nil {
			return nil, errors.WithStack(err)
		}
		if size += len(key) + compact.Len(); size > maxTaskParams {
			return nil, errors.Errorf("the task's parameters are longer than %d KiB", maxTaskParams>>10)
		}
		params[key] = compact.Bytes()
	}
	if _, set := params[protocol.ParamCPUSet]; set {
		return nil, errors.New("only Muster sets cpuset: ask for a pin instead")
	}
	var quota model.CPU
	if cpu, set := params[protocol.ParamCPU]; set && (json.Unmarshal(cpu, &quota) != nil || quota <= 0) {
		return nil, errors.New("cpu must be a number of CPUs, such as 1.5")
	}
	if env, set := params[protocol.ParamEnv]; set {
		var variables []string
		wrong := func(variable string) bool {
			return !envVariable.MatchString(variable) || strings.HasPrefix(variable, "MUSTER_")
		}
		if json.Unmarshal(env, &variables) != nil || slices.ContainsFunc(variables, wrong) {
			return nil, errors.New(`env must be a list such as ["NAME=value"], with no name that starts with MUSTER_`)
		}
	}
	return params, nil
}
