package task

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leveret-mq/leveret/internal/text"
)

// Set gives the field with the given JSON name a value written as on a command
// line. A wait is seconds or a duration such as 5m, and "retrydelay" takes several
// with commas between. "maxts" is Unix seconds or RFC 3339. "headers" adds one
// header, written "Name: value". Its error is an [*InvalidError].
func (t *Task) Set(field, value string) error {
	field, v := fieldName(field), gjson.Result{Type: gjson.String, Str: value}
	switch field {
	case "headers":
		name, content, ok := strings.Cut(value, ":")
		if !ok {
			return invalid(field, `has an entry without a colon; write "Name: value"`)
		}
		t.Headers = withHeader(t.Headers, http.CanonicalHeaderKey(text.Trim(name)), content)
		return checkHeaders(t.Headers)
	case "delay", "timeout":
		v.Str = inSeconds(value)
	case "retrydelay":
		waits := strings.Split(value, ",")
		for i, wait := range waits {
			waits[i] = inSeconds(wait)
		}
		list, _ := json.Marshal(waits) // Strings cannot fail.
		v = gjson.ParseBytes(list)
	case "maxts":
		if when, err := time.Parse(time.RFC3339, text.Trim(value)); err == nil {
			v.Str = strconv.FormatInt(max(when.Unix(), 1), 10)
		}
	}
	switch known, err := t.set(field, v); {
	case !known:
		return invalid(text.Cut(field, 32), "does not exist")
	case err != nil:
		return err
	}
	return t.checkOptions()
}

func inSeconds(value string) string {
	if d, err := time.ParseDuration(strings.ToLower(text.Trim(value))); err == nil {
		return strconv.FormatFloat(d.Seconds(), 'f', -1, 64)
	}
	return value
}
