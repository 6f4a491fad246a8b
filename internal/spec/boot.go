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
func (c *Checker) boot(path string, boot *model.Boot) {
	if boot == nil {
		return
	}
	DropEmptyList(&boot.Initrds)
	DropEmptyList(&boot.Args)
	if boot.Kernel != "" {
		c.Passes(path+".kernel", CheckBootFile(boot.Kernel))
	}
	if c.AtMost(path+".initrds", len(boot.Initrds), maxInitrds, "initrds") {
		for i, initrd := range boot.Initrds {
			c.Passes(ItemPath(path+".initrds", i), CheckBootFile(initrd))
		}
	}
	if size := commandBytes(boot.Args); size > maxKernelArgBytes {
		c.Addf(path+".args", "take %d bytes, and the limit is %d: pass the bulk in the task's env", size, maxKernelArgBytes)
		return
	}
	for i, arg := range boot.Args {
		c.Passes(ItemPath(path+".args", i), CheckBootArg(arg))
	}
}
