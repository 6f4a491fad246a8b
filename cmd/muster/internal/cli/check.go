package cli

import (
	"context"

	"github.com/jonboulle/clockwork"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/internal/store/audit"
	"github.com/musterfleet/muster/model"
)

// maxBreaches bounds the memory that a thoroughly broken database takes.
const maxBreaches = 10000

type checked struct {
	model.Audit
	Unlisted int `json:"unlisted,omitempty"`
}

type checkPart func(ctx context.Context, after string) (model.Audit, error)

func newCheckCommand() *cobra.Command {
	var database mongoFlags
	cmd := addJSONFlag(&cobra.Command{
		Use:   "check",
		Short: "Audit the database against Muster's invariants",
		Long: `Read every task and host, and print each breach of Muster's invariants. The exit status is 1 if there is one.
Nothing is changed, and the fleet may be at work meanwhile.

It asks the server, with an admin token. Given a database by a flag or MUSTER_MONGO_URI, it reads that itself.`,
		Example: `  muster check
  muster check --mongo-uri-file /etc/muster/mongo-uri --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			uri, err := database.resolve()
			if err != nil {
				return err
			}
			if uri != "" {
				return checkDirectly(cmd, uri)
			}
			api, err := connect(cmd)
			if err != nil {
				return err
			}
			return runCheck(cmd, api.Check)
		},
	})
	database.attach(cmd)
	return cmd
}

func checkDirectly(cmd *cobra.Command, uri string) error {
	db, err := store.OpenReadOnly(cmd.Context(), uri, clockwork.NewRealClock())
	if err != nil {
		return err
	}
	defer func() { _ = db.Close(context.WithoutCancel(cmd.Context())) }()
	return runCheck(cmd, func(ctx context.Context, after string) (model.Audit, error) { return audit.Part(ctx, db, after) })
}

func runCheck(cmd *cobra.Command, next checkPart) error {
	all := checked{Audit: model.Audit{Breaches: []model.Breach{}}}
	for more := true; more; more = all.Next != "" {
		part, err := next(cmd.Context(), all.Next)
		if err != nil {
			return errors.Wrap(err, "the check did not finish")
		}
		listed := min(len(part.Breaches), maxBreaches-len(all.Breaches))
		all.Breaches, all.Unlisted = append(all.Breaches, part.Breaches[:listed]...), all.Unlisted+len(part.Breaches)-listed
		all.Tasks, all.Hosts, all.Next = all.Tasks+part.Tasks, all.Hosts+part.Hosts, part.Next
	}
	if err := show(cmd, all, checkText); err != nil || len(all.Breaches) == 0 {
		return err
	}
	return errors.Errorf("breaches found: %d (tasks checked: %d, hosts: %d)", len(all.Breaches)+all.Unlisted, all.Tasks, all.Hosts)
}

func checkText(out *page, all checked) {
	for _, breach := range all.Breaches {
		out.linef("%s: %s", breach.Kind, breach.Text)
	}
	if all.Unlisted > 0 {
		out.linef("and %d more", all.Unlisted)
	}
	if len(all.Breaches) == 0 {
		out.linef("No breach found (tasks checked: %d, hosts: %d).", all.Tasks, all.Hosts)
	}
}
