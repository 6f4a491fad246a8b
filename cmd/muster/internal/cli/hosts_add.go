package cli

import (
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

func newHostAddCommand() *cobra.Command {
	var (
		machine model.HostRegistration
		labels  []string
	)
	cmd := addJSONFlag(&cobra.Command{
		Use:   "add --name NAME --mac MAC --pool POOL --cpus N --memory AMOUNT",
		Short: "Register a machine that boots from the network, and print its secret",
		Long: `Register a machine that boots from the network, one task each time, and print its secret.

Have its firmware load the iPXE or GRUB URL. A machine that runs muster agent enrols itself, and needs none of this.`,
		Example: "  muster hosts add --name rack1-07 --mac 52:54:00:12:34:56 --pool lab --cpus 64 --memory 256GiB",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, api *client.Client, _ []string) (err error) {
			if machine.Labels, err = parseLabelFlag("--label", labels); err != nil {
				return err
			}
			registered, err := api.RegisterHost(cmd.Context(), machine)
			if err != nil {
				return err
			}
			notef(cmd, "Registered %s. Its secret, which the URLs hold too, is shown only this once.", registered.Host.Name)
			return show(cmd, registered, func(out *page, registered model.RegisteredHost) {
				out.field("ID", registered.Host.ID)
				out.field("Secret", registered.Secret)
				out.field("iPXE", registered.IPXEURL)
				out.field("GRUB", registered.GRUBURL)
			})
		}),
	})
	flags := cmd.Flags()
	flags.StringVar(&machine.Name, "name", "", "its `name` (required)")
	flags.StringVar(&machine.MAC, "mac", "", "the `address` of the interface that it boots from (required)")
	flags.StringSliceVar(&machine.Pools, "pool", nil, "a static `pool` to serve; repeat for more (required)")
	flags.Var(quantityFlag{&machine.Capacity.CPUs}, "cpus", "its `number` of CPUs (required)")
	flags.Var(quantityFlag{&machine.Capacity.Memory}, "memory", "its `amount` of memory, such as 64GiB (required)")
	flags.StringToIntVar(&machine.Capacity.Devices, "device", nil, "`kind=count` that it has, such as gpu=2; repeat for more")
	flags.StringSliceVar(&labels, "label", nil, "a label, as `KEY=VALUE`; repeat for more. arch=arm64 also chooses its agent")
	for _, name := range []string{"name", "mac", "pool", "cpus", "memory"} {
		_ = cmd.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
	return cmd
}
