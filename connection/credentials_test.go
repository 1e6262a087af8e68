package connection_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leveret-mq/leveret/connection"
	"github.com/leveret-mq/leveret/consumer"
	"github.com/leveret-mq/leveret/internal/testing/apptest"
	"github.com/leveret-mq/leveret/internal/testing/rabbitnode"
	"github.com/leveret-mq/leveret/internal/testing/testkit"
	"github.com/leveret-mq/leveret/monitoring"
	"github.com/leveret-mq/leveret/publisher"
)

// vault is a source of passwords. The empty one stands for an outage.
type vault struct {
	password atomic.Value
	asked    atomic.Int64
}

func (v *vault) credentials(context.Context) (user, password string, _ error) {
	v.asked.Add(1)
	if password, _ = v.password.Load().(string); password == "" {
		return "", "", errors.New("the vault is sealed")
	}
	return "", password, nil
}

// set changes the password, and waits until one socket has dealt with the change.
func (v *vault) set(t *testing.T, password string) {
	t.Helper()
	v.password.Store(password)
	asked := v.asked.Load()
	testkit.Eventually(t, func() bool { return v.asked.Load() >= asked+2 })
}

func TestAChangedPasswordIsUsedAtTheNextDial(t *testing.T) {
	t.Parallel()
	k, v := testkit.New(t), &vault{}
	login := parse(t, k.User("app", "first", ".*", ".*", ".*"))
	v.password.Store("first")
	app := apptest.ConnectWith(t, connection.Config{URL: login.String(), Password: "unused", Credentials: v.credentials})
	runs := apptest.Record[int](app, consumer.Config{Queue: "q"}, nil)

	k.API("PUT", "users/"+login.User.Username(), map[string]string{"password": "second", "tags": ""}, nil)
	v.password.Store("")
	k.CloseConnections()
	testkit.Eventually(t, func() bool {
		return strings.Contains(fmt.Sprint(app.Conn.Health()), "get the credentials: the vault is sealed")
	})
	v.password.Store("second")
	app.Publish(publisher.Message{Queue: "q", Body: 1})
	runs.Await(t, 1)
	testkit.Eventually(t, func() bool { return app.Conn.Health() == nil })
}

// token returns a JWT for the broker of the test below.
func token(scope string, expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"app","aud":"rabbitmq","exp":%d,"scope":"rabbitmq.%s"}`, expires.Unix(), scope)
	signed := encode([]byte(`{"alg":"HS256","kid":"test"}`)) + "." + encode(claims)
	mac := hmac.New(sha256.New, []byte("a key for tests"))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

func TestANewTokenReachesTheBrokerWithoutAReconnect(t *testing.T) {
	t.Parallel()
	k, v := testkit.Private(t, rabbitnode.Options{
		NoManagement: true, Plugins: []string{"rabbitmq_auth_backend_oauth2"},
		Config: []string{"auth_backends.1 = rabbit_auth_backend_oauth2", "auth_backends.2 = internal"},
		Advanced: fmt.Sprintf(`[{rabbitmq_auth_backend_oauth2, [{resource_server_id, <<"rabbitmq">>}, {key_config, [{signing_keys, #{<<"test">> =>
			{map, #{<<"alg">> => <<"HS256">>, <<"kty">> => <<"oct">>, <<"k">> => <<%q>>}}}}]}]}].`, base64.RawURLEncoding.EncodeToString([]byte("a key for tests"))),
	}), &vault{}
	later := time.Now().Add(time.Hour)
	v.password.Store(token("write:*/amq.direct", later))
	app := apptest.ConnectWith(t, connection.Config{URL: k.URL + "?heartbeat=3", Username: "app", Credentials: v.credentials})
	m := publisher.Message{Exchange: "amq.fanout", AllowUnroutable: true}
	require.ErrorIs(t, app.Publisher().Publish(t.Context(), m), publisher.ErrRejected)

	v.set(t, "")
	require.Len(t, app.Events(monitoring.Warning), 1)
	require.ErrorContains(t, app.Events(monitoring.Warning)[0].Err, "the vault is sealed")
	v.password.Store(token("write:*/amq.fanout", later))
	testkit.Eventually(t, func() bool { return app.Publisher().Publish(t.Context(), m) == nil })
	require.Len(t, app.Events(monitoring.Connection), 2, "connecting and connected, and nothing since")
}

func TestANewUserNameIsSaidToWaitForTheNextDial(t *testing.T) {
	t.Parallel()
	var user atomic.Value
	user.Store("")
	app := apptest.ConnectWith(t, connection.Config{
		URL:         testkit.New(t).User("app", "first", ".*", ".*", ".*") + "?heartbeat=3",
		Credentials: func(context.Context) (string, string, error) { return user.Load().(string), "first", nil },
	})
	user.Store("other")
	require.ErrorContains(t, app.Await(monitoring.Warning, 1)[0].Err, `"other" waits for the next dial`)
	require.NoError(t, app.Conn.Health())
}

func TestABrokerWithPasswordsTakesARenewalToo(t *testing.T) {
	t.Parallel()
	k, v := testkit.New(t), &vault{}
	v.password.Store("first")
	app := apptest.ConnectWith(t, connection.Config{URL: k.User("app", "first", ".*", ".*", ".*") + "?heartbeat=3", Credentials: v.credentials})
	v.set(t, "not yet known to the broker")
	app.Publish(publisher.Message{Queue: "q", AllowUnroutable: true})
	require.Len(t, app.Events(monitoring.Connection), 2, "connecting and connected, and nothing since")
}

func TestAStopDuringStartWins(t *testing.T) {
	t.Parallel()
	k, asked, once := testkit.New(t), make(chan struct{}), true
	conn, err := connection.New(connection.Config{URL: k.User("app", "pw", "", "", ""), Credentials: func(ctx context.Context) (string, string, error) {
		if once {
			once = false
			close(asked)
			<-ctx.Done()
		}
		return "", "pw", nil
	}})
	require.NoError(t, err)
	started := make(chan error)
	go func() { started <- conn.Start(t.Context()) }()
	<-asked
	require.NoError(t, conn.Stop(t.Context()))
	require.ErrorContains(t, <-started, "stopped while it was starting")
	require.ErrorContains(t, conn.Health(), "stopped")

	apptest.Start(t, conn)
	require.NoError(t, conn.Health())
}
