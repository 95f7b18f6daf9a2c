package pemfile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// RootCA returns the certificates in the file, else those that the connection trusts, else nothing.
// It keeps their text, so that taking over rewrites no object that holds a copy.
func RootCA(file string, config *rest.Config) (string, error) {
	if file == "" && len(config.CAData) == 0 {
		file = config.CAFile
	}
	origin := "the kubeconfig"
	data := config.CAData
	if file != "" {
		origin = file
		var err error
		data, err = os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("read the root CA: %w", err)
		}
	} else if len(data) == 0 {
		return "", nil
	}
	bundle := clean(data)
	if err := checkPublic(bundle); err != nil {
		return "", fmt.Errorf("read the root CA from %s: %w", origin, err)
	}
	return bundle, nil
}

// Bundle returns the certificates in a file, for pods to read.
func Bundle(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	bundle := clean(data)
	if err := checkPublic(bundle); err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return bundle, nil
}

// CheckBundle returns why Bundle cannot read the file, if one is named.
func CheckBundle(file string) error {
	if file == "" {
		return nil
	}
	_, err := Bundle(file)
	return err
}

func checkPublic(bundle string) error {
	if strings.Contains(bundle, "PRIVATE KEY-----") {
		return errors.New("it holds a private key, which every pod could then read")
	}
	_, err := cert.ParseCertsPEM([]byte(bundle))
	return err
}
