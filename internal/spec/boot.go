package spec

import (
	"github.com/musterfleet/muster/model"
)

const (
	maxInitrds = 8
	// The kernel keeps 2,048 bytes, which must hold a pool's arguments, a task's and Muster's own.
	maxKernelArgBytes = 768
)

// boot refuses whatever could be more than one word in a firmware's script. boot may be nil.
func (c *checker) boot(path string, boot *model.Boot) {
	if boot == nil {
		return
	}
	dropEmptyList(&boot.Initrds)
	dropEmptyList(&boot.Args)
	if boot.Kernel != "" {
		c.passes(path+".kernel", CheckBootFile(boot.Kernel))
	}
	if c.atMost(path+".initrds", len(boot.Initrds), maxInitrds, "initrds") {
		for i, initrd := range boot.Initrds {
			c.passes(itemPath(path+".initrds", i), CheckBootFile(initrd))
		}
	}
	if size := commandBytes(boot.Args); size > maxKernelArgBytes {
		c.addf(path+".args", "take %d bytes, and the limit is %d: pass the bulk in the task's env", size, maxKernelArgBytes)
		return
	}
	for i, arg := range boot.Args {
		c.passes(itemPath(path+".args", i), CheckBootArg(arg))
	}
}
