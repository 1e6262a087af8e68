package task

import (
	"bytes"
	"encoding/json"
)

// stored is a task as it is written. What is unset stays out, so that the
// worker's defaults apply.
type stored struct {
	URL          string            `json:"url"`
	Method       string            `json:"method,omitempty"`
	Body         string            `json:"body,omitempty"`
	Headers      map[string]string `json:"headers,omitempty"`
	Delay        *float64          `json:"delay,omitempty"`
	RetryLimit   *int              `json:"retrylimit,omitempty"`
	RetryDelay   []float64         `json:"retrydelay,omitempty"`
	MaxTS        int64             `json:"maxts,omitempty"`
	Timeout      float64           `json:"timeout,omitempty"`
	FailQueue    string            `json:"failqueue,omitempty"`
	MaxRedirects *int              `json:"maxredirects,omitempty"`
}

// MarshalJSON writes the task in the format that [Parse] reads.
func (t Task) MarshalJSON() ([]byte, error) {
	s := stored{
		URL: t.URL, Method: canonicalMethod(t.Method), Body: t.Body, Headers: t.Headers, RetryLimit: t.RetryLimit,
		MaxTS: t.MaxTS, Timeout: t.Timeout.Seconds(), FailQueue: t.FailQueue, MaxRedirects: t.MaxRedirects,
	}
	if t.Delay != nil {
		s.Delay = new(t.Delay.Seconds())
	}
	for _, wait := range t.RetryDelay {
		s.RetryDelay = append(s.RetryDelay, wait.Seconds())
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // People read URLs in error queues.
	err := encoder.Encode(&s)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
