package pemfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

func TestRootCA(t *testing.T) {
	certs, key, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	ca := string(certs)
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "ca.crt")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	tests := []struct {
		name, file    string
		trusted       rest.TLSClientConfig
		want, wantErr string
	}{
		{name: "the file outranks the kubeconfig", file: file("# Ours\n" + ca), trusted: rest.TLSClientConfig{CAData: certs}, want: "# Ours\n" + ca},
		{name: "saved on Windows", file: file("\ufeff" + strings.ReplaceAll(ca, "\n", "\r\n")), want: ca},
		{name: "the kubeconfig's data", trusted: rest.TLSClientConfig{CAData: certs, CAFile: "absent"}, want: ca},
		{name: "the kubeconfig's file", trusted: rest.TLSClientConfig{CAFile: file(ca)}, want: ca},
		{name: "none anywhere"},
		{name: "a missing file", file: "absent.crt", wantErr: "absent.crt"},
		{name: "an empty file", file: file(""), wantErr: "does not contain any valid"},
		{name: "a key among the certificates", file: file(ca + string(key)), wantErr: "private key"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := RootCA(tt.file, &rest.Config{TLSClientConfig: tt.trusted})
			if got != tt.want || (err != nil) != (tt.wantErr != "") || err != nil && !strings.Contains(err.Error(), tt.wantErr) {
				t.Errorf("got %q and %v, want %q and an error with %q", got, err, tt.want, tt.wantErr)
			}
		})
	}
}
