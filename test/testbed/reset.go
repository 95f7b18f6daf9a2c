package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// snapshot is what a cluster held when it was new. Going back to it through etcd needs no controller,
// and is not held up by finalizers or admission.
type snapshot struct {
	bed    *Bed
	etcd   *etcd.Client
	values map[string][]byte
	// groups names the API groups that the cluster served.
	groups []string
}

// selfMaintained matches the keys that the sandbox's own programs keep up to date. An old value would be a wrong one.
var selfMaintained = regexp.MustCompile(`^/registry/(leases|masterleases|ranges|events|apiregistration\.k8s\.io)/`)

// Etcd connects to the cluster's etcd. The caller closes the client.
func (b *Bed) Etcd() (*etcd.Client, error) {
	address, err := os.ReadFile(filepath.Join(b.Dir, "etcd.address"))
	if err != nil {
		return nil, err
	}
	return etcd.New(etcd.Config{Endpoints: []string{"http://" + string(address)}, Logger: zap.NewNop()})
}

// takeSnapshots returns one for each cluster of the hub's sandbox.
func takeSnapshots(hub *Bed) ([]*snapshot, error) {
	sandbox := filepath.Dir(hub.Dir)
	addresses, err := filepath.Glob(filepath.Join(sandbox, "*", "etcd.address"))
	if err != nil {
		return nil, err
	}
	var all []*snapshot
	for _, address := range addresses {
		s := &snapshot{}
		if s.bed, err = Open(sandbox, filepath.Base(filepath.Dir(address))); err != nil {
			return nil, err
		}
		if s.etcd, err = s.bed.Etcd(); err != nil {
			return nil, err
		}
		if s.values, err = s.stored(); err != nil {
			return nil, err
		}
		if s.groups, err = s.served(); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func (s *snapshot) stored() (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	found, err := s.etcd.Get(ctx, "/registry/", etcd.WithPrefix())
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, kv := range found.Kvs {
		values[string(kv.Key)] = kv.Value
	}
	return values, nil
}

func (s *snapshot) served() ([]string, error) {
	groups, err := s.bed.Client.Discovery().ServerGroups()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, group := range groups.Groups {
		names = append(names, group.Name)
	}
	return names, nil
}

// restore deletes what tests have made, puts back what they have changed, and waits until their APIs are no longer served.
func (s *snapshot) restore(t testing.TB) {
	now, err := s.stored()
	Must(t, err)
	var changes []etcd.Op
	for key := range now {
		if _, original := s.values[key]; !original {
			changes = append(changes, etcd.OpDelete(key))
		}
	}
	for key, value := range s.values {
		if !bytes.Equal(now[key], value) && !selfMaintained.MatchString(key) {
			changes = append(changes, etcd.OpPut(key, string(value)))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for _, change := range changes {
		_, err := s.etcd.Do(ctx, change)
		Must(t, err)
	}
	Eventually(t, func() error {
		served, err := s.served()
		if err != nil {
			return err
		}
		added := slices.DeleteFunc(served, func(name string) bool { return slices.Contains(s.groups, name) })
		if len(added) > 0 {
			return fmt.Errorf("the cluster still serves %s", strings.Join(added, ", "))
		}
		return nil
	})
}
