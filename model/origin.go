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
