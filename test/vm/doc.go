// Package vm boots emulated machines from a running Muster, through Debian's iPXE, GRUB and kernel. It needs the
// build tag vm: run make test-vm.
//
//	lab := vm.NewLab(t)
//	machine := lab.Boot(t, vmtest.Guest{CPUs: 4, QEMUArgs: numaOptions})
//	task, output := machine.Run(t, model.TaskSpec{Command: model.Command{"nproc"}})
//
// A guest reaches nothing but the test's own server.
package vm
