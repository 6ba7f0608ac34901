package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"os"
	"path/filepath"
	"sort"
	"strings"
)

var positions = gotoken.NewFileSet()

func parse(folder, name string) *ast.File {
	file, _ := parser.ParseFile(positions, filepath.Join(folder, name), nil, parser.ParseComments|parser.SkipObjectResolution)
	if file == nil {
		return &ast.File{}
	}
	return file
}

func placeAt(position gotoken.Pos) string {
	at := positions.PositionFor(position, false)
	return fmt.Sprintf("%s:%d", at.Filename, at.Line)
}

// inspect looks for what would blind the checks before the program runs.
func inspect(packages []goPackage) {
	for _, each := range packages {
		for _, name := range append(append(each.SFiles, each.SysoFiles...), each.CgoFiles...) {
			failCheck("verifier", "", "%s is not plain Go, so the checks cannot see into it", filepath.Join(each.Dir, name))
		}
		for _, imported := range each.Imports {
			if strings.HasPrefix(imported, plan.Module+"/"+harnessFolder+"/") {
				failCheck("verifier", "", "%s imports the harness", each.ImportPath)
			}
		}
		for _, name := range each.GoFiles {
			for _, group := range parse(each.Dir, name).Comments {
				for _, comment := range group.List {
					if word := strings.Fields(comment.Text)[0]; word == "//go:linkname" || word == "//go:norace" {
						failCheck("verifier", "", "%s uses %s, which gets around the checks", placeAt(comment.Pos()), word)
					}
				}
			}
		}
		for _, name := range append(each.TestGoFiles, each.XTestGoFiles...) {
			inspectTests(parse(each.Dir, name))
		}
	}
}

// compare makes sure that the race detector gets the same program as the other checks.
func compare(plain, race []goPackage) {
	builds := map[string]int{}
	for _, each := range append(append([]goPackage{}, plain...), race...) {
		for _, names := range [][]string{each.GoFiles, each.CgoFiles, each.SFiles, each.SysoFiles} {
			for _, name := range names {
				builds[filepath.Join(each.Dir, name)]++
			}
		}
	}
	var odd []string
	for path, count := range builds {
		if count == 1 {
			odd = append(odd, path)
		}
	}
	if sort.Strings(odd); len(odd) > 0 {
		failCheck("verifier", strings.Join(odd, "\n"), "the candidate builds other files under the race detector, which turns cgo on")
	}
}

type insertion struct {
	offset int
	text   string
}

// instrument has each declared function report that it runs. No line moves.
func instrument(packages []goPackage) {
	inside, found := map[string]bool{}, map[string]bool{}
	for _, name := range plan.Through {
		inside[name] = false
	}
	for _, name := range plan.Inside {
		inside[name] = true
	}
	for _, each := range packages {
		prefix := each.ImportPath + ":"
		if each.ImportPath == plan.Package {
			prefix = ""
		}
		for _, name := range each.GoFiles {
			file := parse(each.Dir, name)
			var insertions []insertion
			insert := func(position gotoken.Pos, text string) {
				insertions = append(insertions, insertion{positions.PositionFor(position, false).Offset, text})
			}
			for _, declaration := range file.Decls {
				function, ok := declaration.(*ast.FuncDecl)
				if !ok || function.Body == nil {
					continue
				}
				full := prefix + qualified(function)
				if stubs, declared := inside[full]; declared {
					if found[full] = true; len(insertions) == 0 {
						insert(file.Name.End(), fmt.Sprintf("; import onlookerhooks %q", plan.Module+"/"+harnessFolder+"/hooks"))
					}
					nameResults(function.Type.Results, insert)
					insert(function.Body.Lbrace+1, fmt.Sprintf(" if onlookerhooks.Gate(%q, %t) { return };", full, stubs))
				}
			}
			rewrite(filepath.Join(each.Dir, name), insertions)
		}
	}
	for _, name := range append(append([]string{}, plan.Inside...), plan.Through...) {
		if !found[name] {
			failCheck("paths", "", "the candidate declares no function %s", name)
		}
	}
}

// nameResults lets a bare return give zero values.
func nameResults(results *ast.FieldList, insert func(gotoken.Pos, string)) {
	if results == nil || len(results.List) == 0 || len(results.List[0].Names) > 0 {
		return
	}
	if !results.Opening.IsValid() {
		insert(results.Pos(), "(_ ")
		insert(results.End(), ")")
		return
	}
	for _, field := range results.List {
		insert(field.Pos(), "_ ")
	}
}

func qualified(function *ast.FuncDecl) string {
	name := function.Name.Name
	if function.Recv != nil && len(function.Recv.List) == 1 {
		named := false
		ast.Inspect(function.Recv.List[0].Type, func(node ast.Node) bool {
			if receiver, ok := node.(*ast.Ident); ok && !named {
				name, named = receiver.Name+"."+name, true
			}
			return !named
		})
	}
	return name
}

func rewrite(path string, insertions []insertion) {
	if len(insertions) == 0 {
		return
	}
	source, err := os.ReadFile(path)
	must(err)
	var text strings.Builder
	from := 0
	for _, each := range insertions {
		text.Write(source[from:each.offset])
		text.WriteString(each.text)
		from = each.offset
	}
	text.Write(source[from:])
	must(os.WriteFile(path, []byte(text.String()), 0o600))
}
