package record

// Edge says that one task depends on another.
type Edge struct {
	ID     string `bson:"_id"`
	Parent string `bson:"parent"`
	Child  string `bson:"child"`
	// Position is the parent's place among the child's dependencies, from 0.
	Position int `bson:"position"`
	// Rank is the child's place among the tasks that have waited for the parent, from 1. It is 0 if the child never did.
	Rank int `bson:"rank"`
	// Open means that the parent's end has not been passed on. An edge stays open when its child ends first.
	Open bool `bson:"open"`
}

// EdgeID returns the id of the edge between two tasks.
func EdgeID(parent, child string) string { return child + "/" + parent }
