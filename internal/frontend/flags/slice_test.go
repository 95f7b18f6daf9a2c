package flags

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/config"
)

func withFile(t *testing.T, settings, args string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "flyball.yaml")
	if err := os.WriteFile(path, []byte("{apiVersion: flyball.io/v1alpha1, kind: Config, "+settings+"}"), 0o600); err != nil {
		t.Fatal(err)
	}
	var f Slice
	cmd := &cobra.Command{}
	f.Add(cmd)
	f.AddProcess(cmd.Flags())
	if err := cmd.ParseFlags(append(strings.Fields(args), "--config", path)); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := f.Config()
	return cfg, err
}

func TestAGivenFlagBeatsTheFile(t *testing.T) {
	const (
		plain = "slices: [{name: a, controllers: [replicaset]}], "
		zone  = "federationName: fed, zoneName: example.com"
	)
	var tried string
	for _, tt := range []struct{ file, args, want string }{
		{plain + "federation: {adopt: true}", "--adopt=false", plain},
		{plain + "federation: {adopt: true}", "", plain + "federation: {adopt: true}"},
		{plain + "federation: {hub: dedicated, failoverAfter: 1h}", "--hub= --failover-after=0", plain},
		{plain + "federation: {kinds: [-secrets]}", "--federate=-jobs", plain + "federation: {kinds: [-jobs]}"},
		{plain + "federation: {kinds: [-secrets]}", "--federate=", plain},
		{plain + "federation: {dns: {providerConfig: a, zoneID: b, suffix: c, ownerID: d, refreshPeriod: 1h}}", "--dns-provider-config= --zone-id= --service-dns-suffix= --dns-owner-id= --dns-refresh-period=0", plain},
		{plain + "federation: {gateway: {listen: ':1', advertise: 'hub:1'}}", "--gateway-listen= --gateway-advertise=", plain},
		{plain + "cluster: {kubeconfig: a, context: b}, log: {format: json, level: debug}", "--kubeconfig= --context= --log-format= --log-level=", plain},
		{plain + "serve: {address: ':1', profiling: true}, skipCRDs: true", "--serve= --profiling=false --install-crds", plain + "serve: {address: ''}"},
		{plain + "serve: {address: ':1'}, log: {format: json}, skipCRDs: true", "", plain + "serve: {address: ':1'}, log: {format: json}, skipCRDs: true"},
		{"slices: [{name: a, controllers: [job]}]", "--slice=a --controllers=replicaset", plain},
		{plain + "federation: {dns: {provider: aws-route53, " + zone + "}}", "--dns-provider= --federation-name= --zone-name=", plain},
		{plain + "federation: {dns: {provider: aws-route53}}", "--federation-name=fed --zone-name=example.com", plain + "federation: {dns: {provider: aws-route53, " + zone + "}}"},
		{plain + "leaseDuration: 1m, unwanted: [core]", "--lease-duration=0 --unwanted=", plain},
		{"slices: [{name: a, controllers: [replicaset], shards: 3, exclude: [secrets], besideIncumbent: [replicaset]}]", "--shards=0 --exclude= --beside-incumbent=", plain},
	} {
		tried += strings.ReplaceAll(tt.args, "=", " ") + " "
		got, err := withFile(t, tt.file, tt.args)
		want, wantErr := withFile(t, tt.want, "")
		if err != nil || wantErr != nil {
			t.Fatalf("%s: %v, %v", tt.args, err, wantErr)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.args, diff)
		}
	}
	var f Slice
	cmd := &cobra.Command{}
	f.Add(cmd)
	f.AddProcess(cmd.Flags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "config" && !strings.Contains(tried, "--"+flag.Name+" ") {
			t.Errorf("no case gives --%s", flag.Name)
		}
	})
}

func TestAFaultIsLaidAtItsSource(t *testing.T) {
	if _, err := withFile(t, "slices: [{name: a, controllers: [nope]}]", "--adopt"); err == nil || !strings.Contains(err.Error(), "flyball.yaml") {
		t.Errorf("the file's fault: %v", err)
	}
	if _, err := withFile(t, "slices: [{name: a, controllers: [core]}]", "--hub=both"); err == nil || strings.Contains(err.Error(), "flyball.yaml") {
		t.Errorf("a flag's fault: %v", err)
	}
}
