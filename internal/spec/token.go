package spec

import (
	"slices"

	"github.com/musterfleet/muster/model"
)

// CheckToken checks a request for a token, and gives the role its usual spelling. The error is Problems.
func CheckToken(token *model.TokenSpec) error {
	var c Checker
	c.Passes("user", CheckUser(token.User))
	if !CheckChoice(&c, "role", "role", &token.Role,
		model.RoleAdmin, model.RoleSubmitter, model.RoleReadOnly, model.RoleEnrol) {
		return c.Err()
	}
	if token.Role == model.RoleEnrol {
		c.enrolment(token)
		return c.Err()
	}
	if len(token.Pools) > 0 {
		c.Addf("pools", "only an enrol token is limited to pools: leave them out")
	}
	if len(token.Labels) > 0 {
		c.Addf("labels", "only an enrol token is limited to labels: leave them out")
	}
	return c.Err()
}

func (c *Checker) enrolment(token *model.TokenSpec) {
	if len(token.Pools) == 0 {
		c.Addf("pools", "an enrol token needs at least one pool that machines may join")
	}
	if c.AtMost("pools", len(token.Pools), maxPools, "pools") {
		for i, pool := range token.Pools {
			if c.Passes(ItemPath("pools", i), CheckName("pool", pool)) && slices.Contains(token.Pools[:i], pool) {
				c.Addf(ItemPath("pools", i), "pool %q is listed twice", pool)
			}
		}
	}
	c.labelsWith("labels", token.Labels, func(key, value string) error {
		if value == anyLabelValue {
			return checkKey("label", key)
		}
		return checkLabel(key, value)
	})
}
