package model

// HostRegistration describes a machine that boots from the network. It has no resident agent to describe it.
type HostRegistration struct {
	Name     string    `json:"name"`
	MAC      string    `json:"mac" doc:"Of the interface that it boots from, in any usual spelling."`
	Pools    []string  `json:"pools" doc:"Static pools."`
	Labels   Labels    `json:"labels,omitempty" doc:"The label arch, such as arm64, also chooses its agent. The default is the server's."`
	Capacity Resources `json:"capacity"`
}

// RegisteredHost answers a HostRegistration. Only a hash of the secret is stored, so this is shown once.
type RegisteredHost struct {
	Host    Host   `json:"host"`
	Secret  string `json:"secret"`
	IPXEURL string `json:"ipxe_url" doc:"Holds the secret."`
	GRUBURL string `json:"grub_url" doc:"Holds the secret."`
}
