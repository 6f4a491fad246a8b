package cloud

import "github.com/musterfleet/muster/model"

// Target is what the core needs to know of a pool's provider settings.
type Target struct {
	// Image names what the machines boot. A host with another is replaced.
	Image string
	// Locations lists the zones or subnets to launch in, and has at least one. An empty one leaves it to the provider.
	Locations []string
	// Account says where the machines are looked for. It must not change while the pool has any.
	Account string
}

// TargetOf describes a pool's provider settings.
func TargetOf(p *model.Pool) Target {
	var target Target
	switch {
	case p.EC2 != nil:
		target = Target{Image: p.EC2.Image + p.EC2.LaunchTemplate, Locations: p.EC2.Subnets, Account: p.EC2.Region + " " + p.EC2.Endpoint}
		if p.EC2.Image != "" && p.EC2.LaunchTemplate != "" {
			target.Image = p.EC2.Image + " with " + p.EC2.LaunchTemplate
		}
	case p.Exec != nil:
		target = Target{Image: p.Exec.Image, Locations: p.Exec.Zones, Account: p.Exec.Plugin}
	}
	if len(target.Locations) == 0 {
		target.Locations = []string{""}
	}
	return target
}
