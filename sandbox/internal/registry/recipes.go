package registry

import (
	"archive/tar"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type recipe struct {
	layers []layerRecipe
	path   string
	config v1.Config
}

type layerRecipe struct {
	name string
	fill func(*writer)
}

// recipes holds the images by their names without a host. Those of Kubernetes and its specs have the programs, paths and users
// that others rely on, and not the distributions that the published ones are built on.
var recipes = map[string]recipe{
	"flyball": {layers: []layerRecipe{flyball}, path: "/usr/local/bin", config: v1.Config{User: "65532:65532", Entrypoint: []string{"flyball"}}},

	"etcd":                    component("etcd"),
	"kube-apiserver":          component("kube-apiserver"),
	"kube-controller-manager": component("kube-controller-manager"),
	"kube-scheduler":          component("kube-scheduler"),
	"kube-proxy":              component("kube-proxy", iptables),
	"coredns/coredns":         {layers: []layerRecipe{coredns}, path: usualPath, config: v1.Config{User: "65532:65532", Entrypoint: []string{"/coredns"}}},
	"pause":                   entrypoint("pause", "65535:65535"),
	"library/busybox":         shell(v1.Config{Cmd: []string{"sh"}}),
	"library/nginx":           nginxImage,

	"e2e-test-images/agnhost":           agnhostImage("pause"),
	"e2e-test-images/kitten":            agnhostImage("test-webserver", specFiles("kitten")),
	"e2e-test-images/nautilus":          agnhostImage("test-webserver", specFiles("nautilus")),
	"e2e-test-images/busybox":           shell(v1.Config{Cmd: []string{"sh"}}, bash),
	"e2e-test-images/nonroot":           shell(v1.Config{Cmd: []string{"sh"}, User: "1234"}),
	"e2e-test-images/nonewprivs":        shell(v1.Config{Cmd: []string{"nnp"}}, nnp),
	"e2e-test-images/glibc-dns-testing": shell(v1.Config{Cmd: []string{"bash"}}, bash, networkTools),
	"e2e-test-images/nginx":             nginxImage,
	"e2e-test-images/sample-apiserver":  entrypoint("sample-apiserver", "", busybox),
}

func component(name string, base ...layerRecipe) recipe {
	program := layerRecipe{name, func(w *writer) {
		w.dir("/tmp", 0o1777)
		w.tool("/usr/local/bin/"+name, name)
	}}
	return recipe{layers: append(base, program), path: usualPath}
}

func entrypoint(name, user string, base ...layerRecipe) recipe {
	program := layerRecipe{name, func(w *writer) { w.tool("/"+name, name) }}
	return recipe{layers: append(base, program), path: usualPath, config: v1.Config{User: user, Entrypoint: []string{"/" + name}}}
}

func shell(config v1.Config, more ...layerRecipe) recipe {
	return recipe{layers: append([]layerRecipe{busybox}, more...), path: usualPath, config: config}
}

func agnhostImage(command string, more ...layerRecipe) recipe {
	return shell(v1.Config{Entrypoint: []string{"/agnhost"}, Cmd: []string{command}}, append([]layerRecipe{bash, networkTools, agnhost}, more...)...)
}

var nginxImage = shell(v1.Config{Cmd: []string{"nginx", "-g", "daemon off;"}, StopSignal: "SIGQUIT"}, nginx)

// flyball has the Dockerfile's layout: no shell, no /tmp and no users.
var flyball = layerRecipe{"flyball", func(w *writer) {
	w.file("/usr/local/bin/flyball", filepath.Join(w.Bin, "flyball"), 0o755)
	for _, name := range []string{"kube-controller-manager", "kro", "federation-controller-manager"} {
		w.link("/usr/local/bin/"+name, "flyball")
	}
	// There is no public server to reach, and so no authority to trust.
	w.text("/etc/ssl/certs/ca-certificates.crt", "")
}}

// bindService is the extended attribute that `setcap cap_net_bind_service=+ep` writes.
const bindService = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

var coredns = layerRecipe{"coredns", func(w *writer) {
	capable := tar.Header{Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": bindService}}
	w.copy("/coredns", filepath.Join(w.Tools(), "coredns"), capable)
}}

const (
	users  = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n"
	groups = "root:x:0:\nnogroup:x:65534:\n"
)

var busybox = layerRecipe{"busybox", func(w *writer) {
	source, err := w.Program("busybox")
	if w.fail(err) {
		return
	}
	w.file("/bin/busybox", source, 0o755)
	applets, err := exec.Command(source, "--list").Output()
	w.fail(err)
	for _, applet := range strings.Fields(string(applets)) {
		w.link("/bin/"+applet, "busybox")
	}
	w.link("/usr/bin/env", "/bin/busybox")
	w.dir("/tmp", 0o1777)
	w.dir("/root", 0o700)
	w.dir("/var/log", 0o755)
	w.text("/etc/passwd", users)
	w.text("/etc/group", groups)
}}

var iptables = layerRecipe{"iptables", func(w *writer) {
	w.program("/usr/sbin/xtables-nft-multi", "xtables-nft-multi")
	for _, name := range IptablesNames {
		w.link("/usr/sbin/"+name, "xtables-nft-multi")
	}
	source, installed, err := w.Find("/usr/lib/*64-linux-gnu/xtables", "/usr/lib64/xtables", "/usr/lib/xtables")
	if !w.fail(err) {
		w.folder(installed, source)
	}
}}

// IptablesNames are the commands that xtables-nft-multi answers to.
var IptablesNames = []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"}

// bash replaces Debian's busybox shell, which drops variables with odd names and prefers its own nc and nslookup to others.
var bash = layerRecipe{"bash", func(w *writer) {
	w.program("/bin/bash", "bash")
	w.link("/bin/sh", "bash")
}}

var networkTools = layerRecipe{"network-tools", func(w *writer) {
	w.program("/usr/bin/nc", "nc.openbsd")
	for _, name := range []string{"curl", "dig", "getent", "ip", "nslookup", "socat", "ss"} {
		w.program("/usr/bin/"+name, name)
	}
	w.text("/etc/nsswitch.conf", "hosts: files dns\n")
}}

var agnhost = layerRecipe{"agnhost", func(w *writer) {
	w.tool("/agnhost", "agnhost")
	w.link("/agnhost-2", "agnhost")
	w.folder("/", filepath.Join(w.Tools(), "spec-files"))
	w.dir("/uploads", 0o755)
	w.text("/etc/passwd", users+"user-defined-in-image:x:1000:1000::/home:/bin/sh\n")
	w.text("/etc/group", groups+"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n")
}}

func specFiles(name string) layerRecipe {
	return layerRecipe{name, func(w *writer) { w.folder("/", filepath.Join(w.Tools(), "spec-files", name)) }}
}

var nnp = layerRecipe{"nnp", func(w *writer) { w.file("/usr/local/bin/nnp", filepath.Join(w.Tools(), "nnp"), 0o6755) }}

var nginx = layerRecipe{"nginx", func(w *writer) {
	w.program("/usr/sbin/nginx", "nginx")
	for _, dir := range []string{"/run", "/var/lib/nginx", "/var/log/nginx"} {
		w.dir(dir, 0o755)
	}
	w.text("/usr/share/nginx/html/index.html", "Welcome to nginx!\n")
	w.text("/etc/nginx/nginx.conf", "events {}\nhttp { access_log /dev/stdout; server { listen 80; root /usr/share/nginx/html; } }\n")
}}
