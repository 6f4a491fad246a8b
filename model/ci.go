package model

// Origin is the CI job that a runner task stands for.
type Origin struct {
	Kind       string `json:"kind" doc:"The CI system, such as github."`
	Repository string `json:"repository"`
	JobID      int64  `json:"job_id"`
	URL        string `json:"url,omitempty"`
	Taken      bool   `json:"taken" doc:"The CI system has given it this job. Until then it may get any other with its labels."`
}

// SetOrigin sets Origin, and GitHub for a job of that system.
func (t *Task) SetOrigin(origin *Origin) {
	t.Origin, t.GitHub = origin, nil
	if origin != nil && origin.Kind == githubSection {
		t.GitHub = &GitHubJob{Repository: origin.Repository, JobID: origin.JobID, URL: origin.URL, Taken: origin.Taken}
	}
}

// RunnerKind is a kind of runner. It serves the jobs whose labels are all among its own, ignoring case.
type RunnerKind struct {
	Labels    []string `json:"labels" bson:"labels"`
	Pool      string   `json:"pool" bson:"pool"`
	Command   Command  `json:"command,omitempty" bson:"command,omitempty" doc:"For GitHub, by default it copies /opt/actions-runner to the work folder, and starts run.sh there."`
	Resources `bson:",inline"`
	Selector  Labels `json:"selector,omitempty" bson:"selector,omitempty" doc:"Labels that its host must have."`
	Pin       Pin    `json:"pin,omitempty" bson:"pin,omitempty"`
	Priority  int    `json:"priority,omitempty" bson:"priority,omitempty"`
}
