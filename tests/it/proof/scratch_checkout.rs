//! The files that `prove` and `bisect` give an older tree.

use super::SUITE_CONFIG;
use crate::support::TestProject;

/// The checkout is mounted where namespaces are allowed, and linked with isolation off.
const CONFIG_VARIANTS: [&str; 2] = ["", "[proof]\nisolation = \"off\"\n"];

/// Finishes F1 with the shell command `work` and the test `test_script`.
fn finish_feature(project: &TestProject, work: &str, test_script: &str) {
    project.run_cli("start F1").assert_exit_code(0);
    project.run_shell(work);
    project.write("tests/cart.sh", test_script);
    project.run_cli("verify F1 --test cart").assert_exit_code(0);
    project.commit("F1");
}

fn add_submodule(project: &TestProject) {
    project.run_shell(
        "git init -q ../library; echo old > ../library/rate.txt; git -C ../library add .; \
                git -C ../library commit -qm Begin; \
                git -c protocol.file.allow=always submodule -q add ../library library",
    );
    project.commit("Add the library");
}

#[test]
fn older_files_get_filters_and_line_endings() {
    let project = TestProject::new_with_suite();
    project.run_shell(
        "git config filter.encoded.clean base64; git config filter.encoded.smudge 'base64 -d'",
    );
    project.write(".gitattributes", "*.dat filter=encoded\n*.csv text eol=crlf\n");
    project.write("prices.dat", "apple\n");
    project.write("rows.csv", "apple\r\n");
    project.commit("Add the data");

    let work = "echo pear >> prices.dat; printf 'pear\\r\\n' >> rows.csv";
    let test_script = "grep -qx apple prices.dat && grep -qx \"$(printf 'apple\\r')\" rows.csv\n";
    finish_feature(&project, work, test_script);
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
fn a_submodule_is_copied_at_its_recorded_commit() {
    for extra_config in CONFIG_VARIANTS {
        let project =
            TestProject::new_with_suite().with_config(&format!("{SUITE_CONFIG}{extra_config}"));
        add_submodule(&project);
        let work = "echo new > library/rate.txt; git -C library commit -qam Change";
        finish_feature(&project, work, "grep -q new library/rate.txt\n");
        project.write("tests/old.sh", "echo overwritten > library/notes\n");

        project.write("library/notes", "uncommitted");
        project.assert_fail_to_pass("F1", "yes", "fails without");
        assert_eq!(project.read("library/notes"), "uncommitted");
    }
}

#[test]
fn a_submodule_that_is_not_available_gives_unknown() {
    let project = TestProject::new_with_suite();
    add_submodule(&project);
    let work = "git rm -q library; echo old > rate.txt";
    finish_feature(&project, work, "cat rate.txt library/rate.txt | grep -q old\n");
    project.assert_fail_to_pass("F1", "unknown", "submodule library is not available");
}

#[test]
fn every_file_gets_a_fresh_modification_time() {
    let project = TestProject::new_with_suite();
    project.run_shell("touch -t 200101010000 progress.md; touch -t 200201010000 ../reference");
    finish_feature(&project, "echo works > cart.txt", "true\n");
    project.write("tests/cart.sh", "test -n \"$(find progress.md -newer ~/../reference)\"\n");
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
fn loaders_among_the_dependencies_find_the_checkout() {
    // Each loader finds the project from its own resolved path, as Composer's and Yarn's do.
    let loaders = [("vendor/composer/loader.sh", "../.."), (".pnp.cjs", ".")];
    for extra_config in CONFIG_VARIANTS {
        for (loader, project_root) in loaders {
            let project =
                TestProject::new_with_suite().with_config(&format!("{SUITE_CONFIG}{extra_config}"));
            project.append(".gitignore", "vendor\n.pnp.cjs\n");
            let directory = "$(dirname \"$(realpath \"$0\")\")";
            project.write(loader, format!("cat \"{directory}/{project_root}/cart.txt\"\n"));
            project.commit("Ignore the dependencies");

            finish_feature(&project, "echo works > cart.txt", &format!("sh {loader}\n"));
            project.assert_fail_to_pass("F1", "yes", "fails without");
        }
    }
}

#[test]
fn generated_dependencies_and_build_directories_stay_in_the_checkout() {
    for extra_config in CONFIG_VARIANTS {
        let mut project =
            TestProject::new_with_suite().with_config(&format!("{SUITE_CONFIG}{extra_config}"));
        let build_directory = project.base_directory.join("build");
        project.extra_env.push(("CARGO_BUILD_BUILD_DIR", build_directory.display().to_string()));
        project.append(".gitignore", "node_modules\n");
        project.write("schema.txt", "old\n");
        project.commit("Add the schema");

        let test_script = "for directory in node_modules/.client \"$CARGO_BUILD_BUILD_DIR\"; do\n\
                           mkdir -p \"$directory\"; cp schema.txt \"$directory\"; done\n\
                           grep -q new node_modules/.client/schema.txt\n";
        finish_feature(&project, "echo new > schema.txt", test_script);
        project.assert_fail_to_pass("F1", "yes", "fails without");
        assert_eq!(
            project.run_shell("cat node_modules/.client/schema.txt ../build/schema.txt"),
            "new\nnew\n"
        );
    }
}

#[test]
fn a_cache_of_the_work_tree_is_hidden() {
    for extra_config in CONFIG_VARIANTS {
        let project =
            TestProject::new_with_suite().with_config(&format!("{SUITE_CONFIG}{extra_config}"));
        project.append(".gitignore", "node_modules\n");
        project.commit("Ignore the dependencies");

        let test_script = "mkdir -p node_modules/.cache\n\
                           test -e node_modules/.cache/cart.txt || cp cart.txt node_modules/.cache\n";
        finish_feature(&project, "echo works > cart.txt", test_script);
        project.assert_fail_to_pass("F1", "yes", "fails without");
    }
}

#[test]
fn an_uncommitted_credential_file_is_taken_from_the_work_tree() {
    let project = TestProject::new_with_suite();
    project.write(".env", "REGION=north\n");
    finish_feature(&project, "echo works > cart.txt; echo PORT=1 >> .env", "grep -q north .env\n");
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
fn a_program_that_cargo_built_for_another_tree_is_removed() {
    let project = TestProject::new_with_suite();
    project.write("Cargo.toml", "");
    project.commit("Add the manifest");
    finish_feature(&project, "echo works > cart.txt", "true\n");

    // Like Cargo, this builds a program only in a tree that has its source.
    let test_script = "mkdir -p \"$CARGO_TARGET_DIR/debug\"\n\
                       cp cart.txt \"$CARGO_TARGET_DIR/debug\"\n\
                       grep -q works target/debug/cart.txt\n";
    project.write("tests/cart.sh", test_script);
    project.assert_fail_to_pass("F1", "yes", "fails without");
}
