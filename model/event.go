package model

import "time"

// Event records a change or decision, and is stored atomically with it.
type Event struct {
	ID      string    `json:"id" bson:"_id"`
	Time    time.Time `json:"time" bson:"time"`
	Type    string    `json:"type" bson:"type" doc:"The kind of subject and what happened to it, such as host.decommissioned."`
	Subject string    `json:"subject" bson:"subject" doc:"The id of a task, host or token, or the name of a pool."`
	Pool    string    `json:"pool,omitempty" bson:"pool,omitempty"`
	Reason  string    `json:"reason" bson:"reason"`
}
