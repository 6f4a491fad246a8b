package record

// Gate is a named reason why a task that has room on a host may not start yet.
type Gate string

// Gates. GateRegistration is stored with the task. The others follow from the host's record: see scheduler.StartGates.
const (
	GateRegistration Gate = "registration" // its CI system has yet to register it as a runner
	GateZones        Gate = "zones"        // its host has yet to choose its NUMA zones
	GateParameters   Gate = "parameters"   // resource plug-ins have yet to give it its parameters
	GatePreemption   Gate = "preemption"   // idle work that is in its way has yet to exit
)
