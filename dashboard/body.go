package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/leveret-mq/leveret/errorqueue"
	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/text"
)

const (
	maxShown    = 64 << 10  // Of a text body, in bytes.
	maxShownHex = 1 << 10   // Of a binary one.
	maxEdited   = 256 << 10 // A larger body is replaced with a file.
	maxUpload   = 16 << 20  // What RabbitMQ 4 takes by default.
	maxDepth    = 32        // Indenting grows with the square of the depth.
)

// shownBody is a body as its page shows it.
type shownBody struct {
	Kind  string // "JSON", "Text" or "Binary".
	Size  int
	Cut   bool
	Spans []span
}

// span is a run of text in one colour.
type span struct{ Class, Text string }

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|[-\w.+]+|[\[\]{}]`)

// content returns m's body without its gzip encoding, if it has one and is then
// small enough to show.
func content(m *errorqueue.Message) []byte {
	if !wire.NamesGzip(m.ContentEncoding) {
		return m.Body
	}
	if plain, err := wire.Gunzip(m.Body, maxEdited+1); err == nil && len(plain) <= maxEdited {
		return plain
	}
	return m.Body
}

func showBody(body []byte) shownBody {
	if !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0 {
		return shownBody{"Binary", len(body), len(body) > maxShownHex, []span{{Text: hex.Dump(body[:min(len(body), maxShownHex)])}}}
	}
	formatted, isJSON := indent(body)
	shown := shownBody{Kind: "Text", Size: len(body), Cut: len(formatted) > maxShown}
	start := strings.ToValidUTF8(string(formatted[:min(len(formatted), maxShown)]), "")
	if isJSON {
		shown.Kind, shown.Spans = "JSON", colour(start)
	} else {
		shown.Spans = []span{{Text: printable(start)}}
	}
	return shown
}

// indent lays out JSON without decoding it, so every number keeps its digits and
// every field its place. Anything else comes back as it is.
func indent(body []byte) (_ []byte, isJSON bool) {
	if len(body) > maxEdited || !json.Valid(body) {
		return body, false
	}
	depth := 0
	for _, token := range jsonToken.FindAll(body, -1) {
		switch token[0] {
		case '{', '[':
			if depth++; depth > maxDepth {
				return body, false
			}
		case '}', ']':
			depth--
		}
	}
	var out bytes.Buffer
	_ = json.Indent(&out, body, "", "  ")
	return out.Bytes(), true
}

func colour(indented string) (spans []span) {
	end := 0
	for _, at := range jsonToken.FindAllStringIndex(indented, -1) {
		token, class := indented[at[0]:at[1]], "literal"
		switch {
		case strings.ContainsAny(token[:1], "{}[]"):
			continue
		case strings.HasSuffix(token, ":"):
			class = "field-name"
		case token[0] == '"':
			class = "string"
		}
		spans = append(spans, span{Text: printable(indented[end:at[0]])}, span{class, printable(token)})
		end = at[1]
	}
	return append(spans, span{Text: printable(indented[end:])})
}

// printable spells out control characters, but for tabs and line ends.
func printable(s string) string {
	parts := strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\t")
	for i, part := range parts {
		parts[i] = text.Printable(part)
	}
	return strings.Join(parts, "\t")
}

// editable reports whether body survives a text area, which drops some control
// characters and has one kind of line end.
func editable(body []byte) bool {
	if len(body) > maxEdited || !utf8.Valid(body) {
		return false
	}
	pairs := bytes.Count(body, []byte("\r\n"))
	if pairs != bytes.Count(body, []byte("\r")) || pairs > 0 && pairs != bytes.Count(body, []byte("\n")) {
		return false
	}
	return !bytes.ContainsFunc(body, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) })
}

// typedBody gives back the original's line ends, since a browser sends all as CR LF.
func typedBody(typed string, original []byte) []byte {
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	if bytes.Contains(original, []byte("\r\n")) {
		typed = strings.ReplaceAll(typed, "\n", "\r\n")
	}
	return []byte(typed)
}

// checkEdit catches a slip that would only get the message parked again.
func checkEdit(edited, original []byte) error {
	if start := bytes.TrimSpace(original); !json.Valid(start) || start[0] != '{' && start[0] != '[' {
		return nil
	}
	err := json.Unmarshal(edited, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(edited[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("the body is no longer JSON: %w, on line %d", err, line)
	}
	return err
}
