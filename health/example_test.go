package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/health"
)

func ExampleHandler() {
	conn, err := connection.New(connection.Config{URL: "amqp://localhost"})
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", health.New(conn)) // Pass the consumers too.

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/healthz?check=publishing", nil))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 503 publishing: the connection is not started, or has been stopped
}
