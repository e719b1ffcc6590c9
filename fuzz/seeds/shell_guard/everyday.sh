cd src && for f in *.rs {a,b}; do sed -i "s/x/${y:-z}/" "$f" 2>&1 | tee -a ~/out; done
git -C .. stash -a; find . -name x -exec rm {} +
