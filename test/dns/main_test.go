// Package dns tests service DNS: the providers against loopback servers, and the controller against the API server.
package dns

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "--nodes=0") }

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// etcd is a real one, with the coredns provider's file for the zone example.com in it.
type etcd struct {
	*clientv3.Client
	url, config string
}

func startEtcd(t *testing.T) etcd {
	t.Helper()
	address := testbed.FreeAddress(t)
	testbed.Background(t, testbed.Command(testbed.Root("bin", "flyball-sandbox"), "etcd", "--data-dir", t.TempDir(), "--client", address))
	e := etcd{url: "http://" + address}
	e.config = save(t, "\ufeff[Global]\r\netcd-endpoints = "+e.url+"\r\nzones = example.org., Example.com.\r\n")
	var err error
	e.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{e.url}, Logger: zap.NewNop()})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	testbed.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := e.Get(ctx, "up")
		return err
	})
	return e
}

func (e etcd) put(t *testing.T, key, value string) {
	t.Helper()
	_, err := e.Put(t.Context(), key, value)
	testbed.Must(t, err)
}

func (e etcd) value(t *testing.T, key string) string {
	t.Helper()
	found, err := e.Get(t.Context(), key)
	testbed.Must(t, err)
	if len(found.Kvs) == 0 {
		return ""
	}
	return string(found.Kvs[0].Value)
}
