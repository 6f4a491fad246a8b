package agent

import (
	"os"
	"os/user"
	"strconv"

	"github.com/pkg/errors"

	"github.com/musterfleet/muster/internal/agent/supervisor"
)

// account is the user that tasks run as.
type account struct {
	name, home string
	ids        *supervisor.Account // nil for the agent's own
}

// CheckRunAs refuses a run_as setting that this process has no right to follow.
func CheckRunAs(name string) error {
	if name != "" && os.Geteuid() != 0 {
		return errors.Errorf("only root can run tasks as user %q: start as root, or leave run_as out", name)
	}
	return nil
}

// lookUpAccount returns the agent's own account when name is empty.
func lookUpAccount(name string) (account, error) {
	if name == "" {
		return ownAccount(), nil
	}
	found, err := user.Lookup(name)
	if err != nil {
		return account{}, errors.Errorf("run_as user %q cannot be found on the host: create it, or name another (%v)", name, err)
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, errors.Wrapf(err, "listing the groups of run_as user %q", name)
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return account{}, errors.Wrapf(err, "reading the ids of run_as user %q", name)
		}
		ids = append(ids, uint32(id))
	}
	if ids[0] == 0 {
		return account{}, errors.Errorf("run_as user %q is root, who can read the agent's credential: name another", name)
	}
	return account{name: found.Username, home: found.HomeDir, ids: &supervisor.Account{UID: ids[0], GID: ids[1], Groups: ids[2:]}}, nil
}

// ownAccount copes with a system that has no password file.
func ownAccount() account {
	own := account{name: strconv.Itoa(os.Geteuid()), home: "/"}
	if found, err := user.Current(); err == nil {
		own.name, own.home = found.Username, found.HomeDir
	}
	if home := os.Getenv("HOME"); home != "" {
		own.home = home
	}
	return own
}
