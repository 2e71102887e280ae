flotilla_add_folder(fleet
  PUBLIC_HEADERS distribute_transpiler.h fleet.h flotilla.h metrics.h role_maker.h strategy.h
  SUBFOLDERS rendezvous roles transpiler core
)
flotilla_link_include(flotilla.h flotilla.h)
