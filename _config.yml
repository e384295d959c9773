title: Longitudinal Health Models
author: The Longitudinal Health Models developers
copyright: "2026"
only_build_toc_files: true

# `make book` executes each chapter with papermill before this build.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [dollarmath]

sphinx:
  config:
    # Jupyter Book's own list, with offline maths, and without Thebe, whose script fails on each page.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx.ext.intersphinx
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_design
      - sphinx_book_theme
      - sphinx-mathjax-offline
    add_module_names: false
    autodoc_member_order: bysource
    autodoc_typehints: none
    copybutton_exclude: .linenos, .gp, .go
    default_role: literal
    napoleon_attr_annotations: false
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    toc_object_entries_show_parents: hide
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    html_static_path: [book/static]
    html_css_files: [outputs.css, book.css]
    html_theme_options:
      navbar_persistent: []
