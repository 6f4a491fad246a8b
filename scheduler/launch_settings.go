package scheduler

import "github.com/musterfleet/muster/model"

// Locations lists the zones or subnets that a pool launches in. One that is empty leaves the choice to the provider.
func Locations(p *model.Pool) []string {
	switch {
	case p.EC2 != nil && len(p.EC2.Subnets) > 0:
		return p.EC2.Subnets
	case p.Exec != nil && len(p.Exec.Zones) > 0:
		return p.Exec.Zones
	}
	return []string{""}
}

// Image names what a pool's machines boot. A host with another is replaced.
func Image(p *model.Pool) string {
	switch {
	case p.EC2 != nil && p.EC2.Image != "" && p.EC2.LaunchTemplate != "":
		return p.EC2.Image + " with " + p.EC2.LaunchTemplate
	case p.EC2 != nil:
		return p.EC2.Image + p.EC2.LaunchTemplate
	case p.Exec != nil:
		return p.Exec.Image
	}
	return ""
}
