package wire

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"sync"
)

// NamesGzip reports whether a content encoding says that the body is compressed.
// Spring writes "gzip:UTF-8", and some write "x-gzip".
func NamesGzip(contentEncoding string) bool {
	return strings.Contains(strings.ToLower(contentEncoding), "gzip")
}

// IsGzip reports whether a body starts as a compressed one does.
func IsGzip(body []byte) bool { return bytes.HasPrefix(body, []byte{0x1f, 0x8b}) }

// Making a reader takes several times as long as a small body does.
var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// Gunzip returns up to limit bytes of what a compressed body holds.
func Gunzip(body []byte, limit int64) ([]byte, error) {
	reader := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(reader)
	if err := reader.Reset(bytes.NewReader(body)); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, limit))
}
