package rootca

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// load returns the certificates in the file, else those that the connection trusts, else nothing.
func load(file string, config *rest.Config) (string, error) {
	if file == "" && len(config.CAData) == 0 {
		file = config.CAFile
	}
	data, origin := config.CAData, "the kubeconfig"
	if file != "" {
		var err error
		if data, err = os.ReadFile(file); err != nil {
			return "", fmt.Errorf("read the root CA: %w", err)
		}
		origin = file
	} else if len(data) == 0 {
		return "", nil
	}
	bundle, err := parse(string(data))
	if err != nil {
		return "", fmt.Errorf("read the root CA from %s: %w", origin, err)
	}
	return bundle, nil
}

// parse checks the text and otherwise keeps it, so that taking over rewrites no ConfigMap.
func parse(text string) (string, error) {
	// Behind a byte order mark, PEM readers silently skip the first certificate.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if strings.Contains(text, "PRIVATE KEY-----") {
		return "", errors.New("it holds a private key, which every pod could then read")
	}
	_, err := cert.ParseCertsPEM([]byte(text))
	return text, err
}
