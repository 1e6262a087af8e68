package consumer

import (
	"bytes"
	"fmt"

	"github.com/leveret-mq/leveret/internal/broker/wire"
	"github.com/leveret-mq/leveret/internal/exactjson"
)

// maxInflated bounds what a small compressed body can make a worker hold.
const maxInflated = 64 << 20

func decodeJSON(body []byte, _ string, into any) error {
	return exactjson.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), into)
}

// inflate undoes the content encoding gzip. It returns any other body as it is,
// since producers also put character sets there, and label plain bodies wrongly.
func inflate(body []byte, contentEncoding string) ([]byte, error) {
	if !wire.IsGzip(body) || !wire.NamesGzip(contentEncoding) {
		return body, nil
	}
	plain, err := wire.Gunzip(body, maxInflated+1)
	switch {
	case err != nil:
		return nil, fmt.Errorf("its gzip encoding is damaged: %w", err)
	case len(plain) > maxInflated:
		return nil, fmt.Errorf("it is over %d MiB without its gzip encoding; take it as []byte to read it as a stream", maxInflated>>20)
	}
	return plain, nil
}
