package consumer_test

import (
	"testing"

	"github.com/leveret-mq/leveret/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
