package ec2

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/cloud"
	"github.com/musterfleet/muster/model"
)

const (
	maxUserData = 16 << 10
	// defaultRunAs keeps tasks from the agent's credential, and from the instance's.
	defaultRunAs = "muster-task"
)

//go:embed userdata.sh
var installScript string

// userData is a fixed script after some variables. The same request always gives the same text.
func userData(request cloud.Request) (string, error) {
	agent := request.Agent
	agent.RunAs = cmp.Or(agent.RunAs, defaultRunAs)
	bootstrap, err := json.Marshal(agent)
	if err != nil {
		return "", cloud.WithKind(cloud.Invalid, errors.WithStack(err))
	}
	var script strings.Builder
	script.WriteString("#!/bin/sh\n")
	for _, variable := range []struct{ name, value string }{
		{"urls", strings.Join(agent.URLs, " ")},
		{"credential", agent.Credential},
		{"run_as", agent.RunAs},
		{"market", string(cmp.Or(request.Size.Market, model.MarketOnDemand))},
		{"sha256_amd64", agent.AgentSHA256["amd64"]},
		{"sha256_arm64", agent.AgentSHA256["arm64"]},
		{"ca", base64.StdEncoding.EncodeToString([]byte(agent.CA))},
		{"bootstrap", base64.StdEncoding.EncodeToString(bootstrap)},
	} {
		if strings.ContainsFunc(variable.value, unicode.IsControl) {
			return "", invalid("%s has a control character, which user data cannot carry: remove it", variable.name)
		}
		fmt.Fprintf(&script, "%s='%s'\n", variable.name, strings.ReplaceAll(variable.value, `'`, `'\''`))
	}
	script.WriteString(installScript)
	if script.Len() > maxUserData {
		return "", invalid("the user data is %d bytes, and EC2 takes %d: give the server a shorter CA file", script.Len(), maxUserData)
	}
	return script.String(), nil
}
