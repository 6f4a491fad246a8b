// Package netboot tests network boot against a running Muster, with the tests playing the firmware.
package netboot
