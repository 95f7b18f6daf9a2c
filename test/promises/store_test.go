package promises

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flyball-io/flyball/test/testbed"
)

// entry is a key of a cluster's etcd. Through etcd an object keeps its UID and its field managers.
type entry struct {
	Cluster string          `json:"cluster"`
	Key     string          `json:"key"`
	Value   json.RawMessage `json:"value"`
}

var (
	wanted = regexp.MustCompile(`^/skydns/|^/registry/.*/shop(/|$)|/namespaces/kube-system$|globalapp|/clusters/|/leases/kube-system/(flyball-|kube-controller-manager)`)
	// These tell of the past, or hold a sandbox's own keys.
	unwanted = regexp.MustCompile(`^/registry/events/|kube-root-ca\.crt$`)
)

func etcdAddress(t *testing.T, bed *testbed.Bed) string {
	address, err := os.ReadFile(filepath.Join(bed.Dir, "etcd.address"))
	testbed.Must(t, err)
	return "http://" + string(address)
}

func dial(t *testing.T, bed *testbed.Bed) *etcd.Client {
	client, err := bed.Etcd()
	testbed.Must(t, err)
	return client
}

// dump returns the scene as the clusters store it, in JSON, which an API server reads as it does protobuf.
func dump(t *testing.T, clusters ...*testbed.Bed) (entries []entry) {
	for _, bed := range clusters {
		client := dial(t, bed)
		defer client.Close()
		stored, err := client.Get(t.Context(), "/", etcd.WithPrefix())
		testbed.Must(t, err)
		for _, kv := range stored.Kvs {
			e := entry{Cluster: filepath.Base(bed.Dir), Key: string(kv.Key), Value: kv.Value}
			// A member's Leases are no part of federation.
			if !wanted.MatchString(e.Key) || unwanted.MatchString(e.Key) || e.Cluster != "hub" && strings.Contains(e.Key, "/leases/") {
				continue
			}
			if !json.Valid(e.Value) {
				obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(e.Value, nil, nil)
				testbed.Must(t, err)
				e.Value, err = json.Marshal(obj)
				testbed.Must(t, err)
			}
			entries = append(entries, e)
		}
	}
	return entries
}

func restore(t *testing.T, entries []entry, clusters ...*testbed.Bed) {
	for _, bed := range clusters {
		client := dial(t, bed)
		defer client.Close()
		for _, e := range entries {
			if e.Cluster == filepath.Base(bed.Dir) {
				_, err := client.Put(t.Context(), e.Key, string(e.Value))
				testbed.Must(t, err)
			}
		}
	}
}
