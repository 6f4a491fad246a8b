package model

// Page is one page of a list.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty" doc:"Pass this as after to get the next page. Absent on the last."`
}

// Filter narrows a list. Each list ignores the fields that its records lack.
type Filter struct {
	Pool    string `query:"pool"`
	State   string `query:"state" doc:"One state, or several with commas between them."`
	User    string `query:"user"`
	Host    string `query:"host"`
	Type    string `query:"type"`
	Subject string `query:"subject"`
	Newest  bool   `query:"newest" doc:"Newest first, rather than oldest."`
	After   string `query:"after" doc:"The next of the page before."`
	Limit   int    `query:"limit" minimum:"0" maximum:"1000" doc:"Page size; 200 by default."`
}
