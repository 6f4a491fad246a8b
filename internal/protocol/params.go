package protocol

// The runtime parameters that an agent applies.
const (
	ParamCPUSet = "cpuset"
	ParamCPU    = "cpu"
	ParamMemory = "memory"
	ParamEnv    = "env"
)
