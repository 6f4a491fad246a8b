package githubtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// call is a request, and the headers of its reply.
type call struct {
	*http.Request
	replyHeader http.Header
}

func (c call) id() int64 {
	id, _ := strconv.ParseInt(c.PathValue("id"), 10, 64) // nothing has id 0
	return id
}

// repository is empty on an organisation's routes.
func (c call) repository() string { return strings.ToLower(c.PathValue("repo")) }

type reply struct {
	status int
	body   any
}

type problem struct {
	Message string `json:"message"`
	Docs    string `json:"documentation_url"`
}

func failure(status int, message string) reply {
	return reply{status, problem{message, "https://docs.github.com/rest"}}
}

var notFound = failure(http.StatusNotFound, "Not Found")

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, allowed credential, handle func(call) reply) {
		mux.HandleFunc(method+" "+basePath+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, allowed, handle) })
	}
	const org, repo = "/orgs/{owner}", "/repos/{owner}/{repo}"
	for _, scope := range []string{org, repo} {
		route("POST", scope+"/actions/runners/generate-jitconfig", anyToken, s.generateConfig)
		route("GET", scope+"/actions/runners", anyToken, s.listRunners)
		route("GET", scope+"/actions/runners/{id}", anyToken, s.getRunner)
		route("DELETE", scope+"/actions/runners/{id}", anyToken, s.deleteRunner)
		route("GET", scope+"/installation", appJWT, s.getInstallation)
	}
	route("GET", repo+"/actions/runs", anyToken, s.listRuns)
	route("GET", repo+"/actions/runs/{id}/jobs", anyToken, s.listJobs)
	route("GET", repo+"/actions/jobs/{id}", anyToken, s.getJob)
	route("GET", org+"/repos", anyToken, func(c call) reply { return reply{http.StatusOK, s.pageOfRepositories(c)} })
	route("GET", "/installation/repositories", installationToken, func(c call) reply {
		return reply{http.StatusOK, listJSON{Total: len(s.options.Repositories), Repositories: s.pageOfRepositories(c)}}
	})
	route("POST", "/app/installations/{id}/access_tokens", appJWT, s.createToken)
	mux.HandleFunc("POST "+sessionPath, s.serveRunner)
	return mux
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, allowed credential, handle func(call) reply) {
	body, err := io.ReadAll(r.Body) // before taking the lock
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	answer := s.answer(call{r, w.Header()}, allowed, handle)
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(answer.status)
	if answer.body != nil {
		_ = json.NewEncoder(w).Encode(answer.body) // the client may have gone
	}
}

func (s *Server) answer(c call, allowed credential, handle func(call) reply) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.books.Requests++
	if s.suffers(Down) {
		panic(http.ErrAbortHandler)
	}
	caller := s.authenticate(c.Request)
	if caller == 0 {
		return failure(http.StatusUnauthorized, "Bad credentials")
	}
	if caller&allowed == 0 {
		return failure(http.StatusForbidden, "Resource not accessible by this kind of credential")
	}
	if caller != appJWT { // which does not spend the installation's quota
		if refusal, refused := s.limit(c.replyHeader, c.Request); refused {
			return refusal
		}
	}
	if s.suffers(ServerError) {
		return s.serverError()
	}
	if !strings.EqualFold(cmp.Or(c.PathValue("owner"), Org), Org) || c.repository() != "" && !slices.Contains(s.options.Repositories, c.repository()) {
		return notFound
	}
	answer := handle(c)
	if s.suffers(LostReply) {
		return s.serverError()
	}
	return answer
}

// page renders the items that the call asks for, and links to the other pages.
func page[T, JSON any](s *Server, c call, items []T, render func(T) JSON) []JSON {
	query := c.URL.Query()
	size, _ := strconv.Atoi(query.Get("per_page")) // GitHub ignores what it cannot read
	number, _ := strconv.Atoi(query.Get("page"))
	size, number = min(cmp.Or(max(size, 0), 30), s.options.PageCap), max(number, 1)
	var links []string
	link := func(relation string, to int) {
		query.Set("page", strconv.Itoa(to))
		links = append(links, fmt.Sprintf("<%s%s?%s>; rel=%q", s.origin, c.URL.Path, query.Encode(), relation))
	}
	if last := (len(items) + size - 1) / size; number < last {
		link("next", number+1)
		link("last", last)
	}
	if number > 1 {
		link("prev", number-1)
		link("first", 1)
	}
	if len(links) > 0 {
		c.replyHeader.Set("Link", strings.Join(links, ", "))
	}
	rendered := []JSON{}
	for _, item := range items[min((number-1)*size, len(items)):min(number*size, len(items))] {
		rendered = append(rendered, render(item))
	}
	return rendered
}

func (s *Server) pageOfRepositories(c call) []repositoryJSON {
	return page(s, c, s.options.Repositories, s.renderRepository)
}

func (s *Server) listRuns(c call) reply {
	status := c.URL.Query().Get("status")
	var runs []*run
	for _, r := range slices.Backward(s.runs) {
		if r.repository == c.repository() && (status == "" || Status(status) == r.status()) {
			runs = append(runs, r)
		}
	}
	return reply{http.StatusOK, listJSON{Total: len(runs), Runs: page(s, c, runs, s.renderRun)}}
}

func (s *Server) listJobs(c call) reply {
	for _, r := range s.runs {
		if r.id == c.id() && r.repository == c.repository() {
			return reply{http.StatusOK, listJSON{Total: len(r.jobs), Jobs: page(s, c, r.jobs, s.renderJob)}}
		}
	}
	return notFound
}

func (s *Server) getJob(c call) reply {
	if j := s.jobs[c.id()]; j != nil && j.run.repository == c.repository() {
		return reply{http.StatusOK, s.renderJob(j)}
	}
	return notFound
}
