package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/musterfleet/muster/client"
	"github.com/musterfleet/muster/model"
)

// Submit a task, stream its output and report how it ended.
func Example() {
	server := standInServer()
	defer server.Close()

	if err := runTask(context.Background(), server.URL, "a-submitter-token"); err != nil {
		log.Print(err)
	}
	// Output:
	// hello
	// succeeded
}

func runTask(ctx context.Context, url, token string) error {
	muster, err := client.New(url, token)
	if err != nil {
		return err
	}
	receipt, err := muster.Submit(ctx, model.Submission{
		Pool:  "linux",
		Tasks: []model.TaskSpec{{Command: model.Command{"echo", "hello"}}},
	})
	if err != nil {
		return err
	}
	for piece, err := range muster.Follow(ctx, receipt.Tasks[0], 0) {
		if err != nil {
			return err
		}
		_, _ = os.Stdout.Write(piece.Data)
	}
	task, err := muster.Task(ctx, receipt.Tasks[0])
	if err != nil {
		return err
	}
	fmt.Println(task.State)
	return nil
}

// standInServer takes the place of `muster serve`, so that the example runs anywhere.
func standInServer() *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle("POST /api/v1/tasks", answer(model.Receipt{Tasks: []string{"t1"}}))
	mux.Handle("GET /api/v1/tasks/t1", answer(taskAfter(1, model.TaskSucceeded)))
	mux.Handle("GET /api/v1/tasks/t1/output", storedOutput("hello\n"))
	return httptest.NewServer(mux)
}
