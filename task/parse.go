package task

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/leveret-mq/leveret/internal/text"
)

// Parse reads and validates one task. Field names may be in any letter case,
// numbers may be written as strings, and null or unknown fields are ignored.
// Its error is an [*InvalidError].
func Parse(data []byte) (Task, error) {
	t, _, err := parse(data)
	if err != nil {
		return Task{}, err
	}
	return t, nil
}

// UnmarshalJSON is [Parse].
func (t *Task) UnmarshalJSON(data []byte) (err error) {
	*t, err = Parse(data)
	return err
}

// parse returns the fields that it could read even with an error, so that an
// invalid task can still go to its failqueue.
func parse(data []byte) (t Task, target *url.URL, err error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if err := checkSyntax(data); err != nil { // gjson takes that on trust.
		return t, nil, err
	}
	object := gjson.ParseBytes(data)
	if !object.IsObject() {
		return t, nil, invalid("", `is %s; it must be a JSON object with a "url"`, kind(object))
	}
	emptyBody := false
	object.ForEach(func(key, value gjson.Result) bool {
		name := fieldName(key.Str)
		if name == "body" {
			emptyBody = value.Raw == `""`
		}
		_, fault := t.set(name, value)
		err = cmp.Or(err, fault)
		return true
	})
	if emptyBody { // To task-queue-worker, that is a body too.
		t.Method = cmp.Or(t.Method, http.MethodPost)
	}
	if err == nil {
		target, err = t.check()
	}
	return t, target, err
}

func checkSyntax(data []byte) error {
	if !utf8.Valid(data) {
		return invalid("", "is not UTF-8 text; save or send it as UTF-8")
	}
	if json.Valid(data) {
		return nil
	}
	fault := &InvalidError{Problem: "is not valid JSON"}
	if cause, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		fault.Problem += ": " + cause.Error()
		fault.offset = max(int(cause.Offset)-1, 0)
	}
	return fault
}

func fieldName(key string) string { return strings.ToLower(text.Trim(key)) }

// offsetIn returns where the fault is in data, the task that caused it.
func (e *InvalidError) offsetIn(data []byte) int {
	offset := e.offset
	if e.Field != "" {
		gjson.ParseBytes(data).ForEach(func(key, _ gjson.Result) bool {
			if fieldName(key.Str) == e.Field {
				offset = key.Index
			}
			return true
		})
	}
	return min(offset, len(data))
}

// set gives a field its value, and reports whether there is such a field.
func (t *Task) set(field string, v gjson.Result) (known bool, err error) {
	switch field {
	case "url":
		t.URL, err = readString(field, v)
	case "method":
		t.Method, err = readString(field, v)
		t.Method = canonicalMethod(t.Method)
	case "failqueue":
		t.FailQueue, err = readString(field, v)
	case "body":
		t.Body = readBody(v)
	case "headers":
		t.Headers, err = readHeaders(v)
	case "delay":
		t.Delay, err = readSeconds(field, v, checkWait)
	case "retrydelay":
		t.RetryDelay, err = readWaits(field, v)
	case "timeout":
		var timeout *time.Duration
		timeout, err = readSeconds(field, v, checkTimeout)
		t.Timeout = *cmp.Or(timeout, new(time.Duration))
	case "retrylimit":
		t.RetryLimit, err = readCount(field, v)
	case "maxredirects":
		t.MaxRedirects, err = readCount(field, v)
	case "maxts":
		t.MaxTS, err = readTime(field, v)
	default:
		return false, nil
	}
	return true, err
}

func kind(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "an object"
	case v.IsArray():
		return "an array"
	case v.Type == gjson.String:
		return "a string"
	case v.Type == gjson.Number:
		return "a number"
	}
	return text.Trim(v.Raw) // It is true, false or null.
}

func readString(field string, v gjson.Result) (string, error) {
	if v.Type != gjson.String && v.Type != gjson.Null {
		return "", invalid(field, "is %s; use a string", kind(v))
	}
	return text.Trim(v.Str), nil
}

func readBody(v gjson.Result) string {
	if v.Type == gjson.String || v.Type == gjson.Null {
		return v.Str
	}
	var compact bytes.Buffer
	if strings.ContainsAny(v.Raw, " \t\r\n") && json.Compact(&compact, []byte(v.Raw)) == nil {
		return compact.String()
	}
	return v.Raw
}

func readHeaders(v gjson.Result) (headers map[string]string, err error) {
	if !v.IsObject() {
		if isBlank(v) || v.IsArray() && !v.Get("0").Exists() { // PHP writes an empty map as [].
			return nil, nil
		}
		return nil, invalid("headers", "is %s; use an object of names and values", kind(v))
	}
	v.ForEach(func(key, value gjson.Result) bool {
		name := http.CanonicalHeaderKey(text.Trim(key.Str))
		switch value.Type {
		case gjson.Null:
		case gjson.JSON:
			err = cmp.Or(checkHeader(name, ""), invalid("headers", "has %s as the value of %q; use a string", kind(value), text.Cut(name, 60)))
		case gjson.String:
			headers = withHeader(headers, name, value.Str)
		default:
			headers = withHeader(headers, name, value.Raw)
		}
		return err == nil && len(headers) <= maxHeaders
	})
	return headers, err
}

func withHeader(headers map[string]string, name, value string) map[string]string {
	if headers == nil {
		headers = map[string]string{}
	}
	headers[name] = text.Trim(value)
	return headers
}

func isBlank(v gjson.Result) bool {
	return v.Type == gjson.Null || v.Type == gjson.String && text.Trim(v.Str) == ""
}

// readNumber reports false for a field that is left blank, and with an error.
func readNumber(field string, v gjson.Result) (float64, bool, error) {
	switch {
	case isBlank(v):
		return 0, false, nil
	case v.Type == gjson.Number:
		return v.Num, true, nil
	case v.Type != gjson.String:
		return 0, false, invalid(field, "is %s; use a number", kind(v))
	}
	n, err := strconv.ParseFloat(text.Trim(v.Str), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, false, invalid(field, "is %q; use a plain number, such as 30", text.Cut(v.Str, 32))
	}
	return n, true, nil
}

// readSeconds checks the range first, since a Duration would overflow.
func readSeconds(field string, v gjson.Result, check func(string, float64) error) (*time.Duration, error) {
	seconds, ok, err := readNumber(field, v)
	if !ok {
		return nil, err
	}
	if err := check(field, seconds); err != nil {
		return nil, err
	}
	return new(time.Duration(math.Round(seconds*1e6)) * time.Microsecond), nil
}

func readWaits(field string, v gjson.Result) (waits []time.Duration, err error) {
	add := func(_, entry gjson.Result) bool {
		var wait *time.Duration
		if wait, err = readSeconds(field, entry, checkWait); wait != nil {
			waits = append(waits, *wait)
		} else if err == nil && v.IsArray() {
			err = invalid(field, "has a blank entry; use numbers")
		}
		return err == nil && len(waits) <= maxRetryDelays
	}
	if v.IsArray() {
		v.ForEach(add)
	} else {
		add(v, v)
	}
	return waits, err
}

func readCount(field string, v gjson.Result) (*int, error) {
	n, ok, err := readNumber(field, v)
	if !ok {
		return nil, err
	}
	if n != math.Trunc(n) {
		return nil, invalid(field, "is %.15g; use a whole number", n)
	}
	return new(int(min(max(n, math.MinInt32), math.MaxInt32))), nil
}

func readTime(field string, v gjson.Result) (int64, error) {
	const exact = 1 << 53
	n, _, err := readNumber(field, v)
	if n > 0 {
		n = max(n, 1) // Or it would round down to "unset".
	}
	return int64(math.Floor(min(max(n, -exact), exact))), err
}
